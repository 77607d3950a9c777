"""Reading a report's page without a browser."""

import json
from html.parser import HTMLParser


class Page(HTMLParser):
    """The text and the point plot of each section, and every tag and address."""

    def __init__(self, path):
        super().__init__()
        self.text, self.point_plots, self.tags, self.addresses, self.section, self.attributes = {}, {}, [], [], "", {}
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.attributes = dict(attrs)
        self.tags.append(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]
        self.section = self.attributes["id"] if tag == "section" else self.section

    def handle_data(self, text):
        if not text.strip():
            return
        if self.attributes.get("type") == "application/json":
            self.point_plots[self.section] = json.loads(text)
        elif self.tags[-1] not in ("script", "style"):
            self.text[self.section] = f"{self.text.get(self.section, '')} {text.strip()}"

    @property
    def figures(self):
        return [name for name in self.text if name not in ("", "statement", "details")]
