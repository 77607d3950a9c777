"use strict";
// Draws each network or map from the JSON beside it, which `PointPlot.make_script_data` wrote.
// Users' text enters the page only as text nodes.
const HOVER_RADIUS = 14;
const TIP_GAP = 18;
const MAX_NEIGHBOURS = 8;
const MAX_LISTED = 10;

function fillNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, ...children) => fillNode(document.createElement(tag), {}, children);
const svg = (tag, attributes, ...children) =>
  fillNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
// A search ignores case and accents.
const foldText = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();

// A line of a tooltip is found by its whole line, as in "party: D", by an exact id, or by part of a value that is not a number.
function lineMatches(line, wanted) {
  const value = line.slice(line.indexOf(": ") + 2);
  return line === wanted || line === `id: ${wanted}` || (!/^[-+\d.,e]+$/.test(value) && value.includes(wanted));
}

function makeMarker([, fill, shape], x, y, r) {
  if (shape === "circle") return svg("circle", { class: "point", fill, cx: x, cy: y, r });
  const corners = shape === "square" ? [[-0.9, -0.9], [0.9, -0.9], [0.9, 0.9], [-0.9, 0.9]] : [[0, -1.1], [1.1, 1], [-1.1, 1]];
  return svg("polygon", { class: "point", fill, points: corners.map(([dx, dy]) => [x + dx * r, y + dy * r]).join(" ") });
}

class PointPlot {
  constructor(root) {
    const part = (selector) => root.querySelector(selector);
    this.data = JSON.parse(part("script").textContent);
    for (const name of ["window", "found", "legend", "hint", "tip", "colour", "layer", "in", "out"]) this[name] = part("." + name);
    this.canvas = part("svg");
    this.search = part("input");
    this.zoomSteps = 0;
    this.matches = this.hovered = this.pinned = null;
    this.fillMenu(this.colour, this.data.colourings);
    this.fillMenu(this.layer, this.data.edges);
    root.hidden = false;
    this.listen();
    this.draw();
  }

  fillMenu(select, choices) {
    select.append(...choices.map(([name]) => html("option", name)));
    select.parentNode.hidden = choices.length < 2;
    select.onchange = () => this.draw();
  }

  listen() {
    this.search.oninput = () => this.find();
    this.search.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && this.matches?.length) this.goTo(this.matches[0]);
    });
    this.in.onclick = () => this.zoomBy(1);
    this.out.onclick = () => this.zoomBy(-1);
    this.canvas.onpointermove = (event) => {
      if (event.buttons && event.pointerType === "mouse") this.window.scrollBy(-event.movementX, -event.movementY);
      else this.hover(this.findNearest(event));
    };
    this.canvas.onpointerleave = () => this.hover(null);
    this.canvas.onclick = (event) => this.pin(this.findNearest(event));
    addEventListener("keydown", (event) => event.key === "Escape" && this.pin(null));
    addEventListener("scroll", () => this.placeTip(), true);
    new ResizeObserver(() => this.window.offsetWidth !== this.availableWidth && this.draw()).observe(this.window);
  }

  // Names were placed for a few sizes. The nearest size is stretched to fit, so they never come to overlap.
  chooseLevel() {
    const { levels, size } = this.data;
    this.availableWidth = this.window.offsetWidth;
    const fitting = Math.max(0, levels.findLastIndex(([zoom]) => zoom * size[0] * 0.88 <= this.availableWidth));
    this.zoomSteps = Math.min(this.zoomSteps, levels.length - 1 - fitting);
    this.out.disabled = !this.zoomSteps;
    this.in.disabled = fitting + this.zoomSteps === levels.length - 1;
    this.window.classList.toggle("zoomed", this.zoomSteps > 0);
    return levels[fitting + this.zoomSteps];
  }

  draw() {
    const { data } = this;
    const [zoom, symbolScale, offsets, titles] = this.chooseLevel();
    const [, groups, membership] = data.colourings[this.colour.selectedIndex];
    const [, , edges] = data.edges[this.layer.selectedIndex];
    const [width, height] = data.size.map((side) => side * zoom);
    this.xy = data.xy.map(([x, y]) => [x * zoom, y * zoom]);
    this.links = this.xy.map(() => []);
    this.lines = edges.map(([edge, weight, thickness, opacity]) => {
      const [a, b] = data.ends[edge];
      const line = this.makeLine(this.xy[a], this.xy[b], weight, thickness * symbolScale, opacity);
      this.links[a].push({ other: b, weight, line });
      this.links[b].push({ other: a, weight, line });
      return line;
    });
    this.points = this.xy.map(([x, y], index) => makeMarker(groups[membership[index]], x, y, data.radius[index] * symbolScale));
    this.labels = this.xy.map(([x, y], index) => {
      const [dx, dy] = offsets[index] ?? [0, -data.radius[index] * symbolScale - 8];
      return svg("text", { class: offsets[index] ? "label" : "label crowded", x: x + dx, y: y + dy }, data.short[index]);
    });
    fillNode(this.canvas, { viewBox: `0 0 ${width} ${height}`, width: this.zoomSteps ? width : "100%", "font-size": data.font }, []);
    this.canvas.replaceChildren(...this.makeAxes(zoom, width, height, titles), ...this.lines, ...this.points, ...this.labels);
    const named = offsets.filter(Boolean).length;
    this.hint.textContent = "Point at or tap a dot for details." +
      (named < offsets.length ? ` ${named} of ${offsets.length} are named at this size${this.in.disabled ? "" : "; zoom in for more"}.` : "");
    this.drawLegend();
    this.highlight();
  }

  makeLine([x1, y1], [x2, y2], weight, thickness, opacity) {
    const dashes = weight < 0 ? `${2 + 2 * thickness} ${2 + thickness}` : "none";
    const stroke = this.data.edgeColours[+(weight < 0)];
    return svg("line", { class: "edge", x1, y1, x2, y2, stroke, "stroke-width": thickness, "stroke-opacity": opacity, "stroke-dasharray": dashes });
  }

  makeAxes(zoom, width, height, titles) {
    if (!this.data.origin) return [];
    const [x, y] = this.data.origin.map((value) => value * zoom);
    return [
      svg("path", { d: `M0 ${y}H${width}M${x} 0V${height}`, stroke: "#c9ced4" }),
      ...titles.map(([x, y], index) => svg("text", { class: "axis", x, y }, this.data.axes[index])),
    ];
  }

  drawLegend() {
    const [title, groups] = this.data.colourings[this.colour.selectedIndex];
    const [, signs, edges] = this.data.edges[this.layer.selectedIndex];
    const entry = (width, mark, name) => html("span", svg("svg", { width, height: 14 }, mark), name);
    const entries = groups.length > 1 ? [html("b", title), ...groups.map((group) => entry(14, makeMarker(group, 7, 7, 6), group[0]))] : [];
    if (edges.some(([, weight]) => weight < 0))
      entries.push(...signs.map((name, index) => entry(24, this.makeLine([0, 7], [24, 7], index ? -1 : 1, 2, 1), name)));
    this.legend.replaceChildren(...entries);
  }

  zoomBy(change) {
    const box = this.window;
    const across = (box.scrollLeft + box.clientWidth / 2) / box.scrollWidth;
    const down = (box.scrollTop + box.clientHeight / 2) / box.scrollHeight;
    this.zoomSteps += change;
    this.draw();
    box.scrollTo(across * box.scrollWidth - box.clientWidth / 2, down * box.scrollHeight - box.clientHeight / 2);
  }

  // The index of the point or name under the pointer, or null.
  findNearest(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.canvas.getScreenCTM().inverse());
    const distances = this.xy.map(([px, py]) => Math.hypot(px - x, py - y));
    const least = Math.min(...distances);
    const index = least <= HOVER_RADIUS ? distances.indexOf(least) : this.labels.indexOf(event.target);
    return index < 0 ? null : index;
  }

  hover(index) {
    if (index === this.hovered) return;
    this.hovered = index;
    this.highlight();
  }

  pin(index) {
    this.pinned = index;
    this.highlight();
  }

  goTo(index) {
    this.points[index].scrollIntoView({ block: "center", inline: "center" });
    this.pin(index);
  }

  // Exact names come first, then names that contain the text, then attributes.
  find() {
    const { short, full, tooltips, partial } = this.data;
    const wanted = foldText(this.search.value.trim());
    const where = (test) => short.flatMap((_, index) => (test(index) ? [index] : []));
    const named = where((index) => foldText(`${short[index]}\n${full[index]}`).includes(wanted));
    const described = where((index) => tooltips[index].some((line) => lineMatches(foldText(line), wanted)));
    const exact = named.filter((index) => foldText(short[index]) === wanted);
    this.matches = wanted ? [...new Set([...exact, ...named, ...described])] : null;
    const count = this.matches?.length;
    const buttons = (this.matches ?? []).slice(0, MAX_LISTED).map((index) =>
      Object.assign(html("button", short[index]), { onclick: () => this.goTo(index) }));
    const message = count ? `${count} found` : `Nothing found${partial ? " among those drawn" : ""}`;
    this.found.replaceChildren(...(wanted ? [message, ...buttons] : []));
    this.pin(null);
  }

  get chosen() {
    return this.hovered ?? this.pinned;
  }

  // Emphasises the chosen point with its edges and neighbours, or else the matches of the search.
  highlight() {
    const { chosen } = this;
    const links = chosen === null ? [] : this.links[chosen];
    const focus = chosen === null ? this.matches : [chosen];
    const lit = new Set([...(focus ?? []), ...links.map(({ other }) => other)]);
    const lines = new Set(links.map(({ line }) => line));
    this.canvas.classList.toggle("narrowed", Boolean(focus?.length));
    this.lines.forEach((line) => line.classList.toggle("lit", lines.has(line)));
    this.points.forEach((point, index) => point.classList.toggle("lit", lit.has(index)));
    this.labels.forEach((label, index) => {
      label.classList.toggle("lit", lit.has(index));
      label.classList.toggle("named", focus?.length <= 3 && focus.includes(index));
    });
    if (chosen !== null) this.fillTip(chosen, links);
    this.placeTip();
  }

  fillTip(index, links) {
    const { short, full, tooltips } = this.data;
    const strongest = [...links].sort((a, b) => Math.abs(b.weight) - Math.abs(a.weight));
    const rows = strongest.slice(0, MAX_NEIGHBOURS).map(({ other, weight }) =>
      html("div", html("bdi", short[other]), html("span", (weight > 0 ? "+" : "") + weight)));
    const rest = links.length > rows.length ? [html("p", `and ${links.length - rows.length} more`)] : [];
    this.tip.replaceChildren(html("b", full[index]), ...tooltips[index].map((line) => html("p", line)), ...rows, ...rest);
  }

  // At whichever corner of the point hides the fewest of its neighbours.
  placeTip() {
    const dot = this.points[this.chosen]?.getBoundingClientRect();
    this.tip.hidden = !dot || dot.bottom < 0 || dot.top > innerHeight;
    if (this.tip.hidden) return;
    const { offsetWidth: width, offsetHeight: height } = this.tip;
    const room = document.documentElement.clientWidth;
    const within = (start, size, limit) => Math.max(4, Math.min(start, limit - size - 4));
    const places = [TIP_GAP, 4 * TIP_GAP].flatMap((gap) => [dot.right + gap, dot.left - gap - width].flatMap((left) =>
      [dot.bottom + gap, dot.top - gap - height].map((top) => [within(left, width, room), within(top, height, innerHeight)])));
    const others = this.links[this.chosen].map(({ other }) => this.points[other].getBoundingClientRect());
    const hides = ([left, top], box) =>
      box.right + TIP_GAP - 1 > left && box.left - TIP_GAP + 1 < left + width && box.bottom + TIP_GAP - 1 > top && box.top < top + height;
    const costs = places.map((place) => 1000 * hides(place, dot) + others.filter((box) => hides(place, box)).length);
    const [left, top] = places[costs.indexOf(Math.min(...costs))];
    Object.assign(this.tip.style, { left: `${left}px`, top: `${top}px` });
  }
}

for (const root of document.querySelectorAll(".point-plot")) new PointPlot(root);
