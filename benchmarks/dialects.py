"""How often hdscale, csv.Sniffer and CleverCSV find the delimiter of a table.

Each sees the same first lines of a file. An answer is right if it splits the last of those lines into the true fields,
padding aside. The libraries are given every delimiter that they can express: a blank stands for any run of blanks, and
csv.Sniffer is told the candidates. CleverCSV runs in the environment `peers` under HDSCALE_PEERS.
"""

import csv
import json
import os
import subprocess
from collections import Counter, defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from harness import DATA, HERE, scratch

from hdscale.errors import InputError
from hdscale.readers.formats.delimited import read_head
from hdscale.readers.formats.dialect import split_head, split_records

# How programs save a table: the delimiter, the decimal mark, and whether all text is quoted.
STYLES = {
    "comma": (",", ".", False),
    "comma, quoted text (R)": (",", ".", True),
    "comma and blank": (", ", ".", False),
    "semicolon": (";", ".", False),
    "semicolon, decimal comma (Excel)": (";", ",", False),
    "tab": ("\t", ".", False),
    "tab, decimal comma": ("\t", ",", False),
    "pipe": ("|", ".", False),
    "double colon (MovieLens)": ("::", ".", False),
    "blank, quoted text (R)": (" ", ".", True),
    "aligned columns": (" ", ".", False),
}
TOPS = {
    "no header": None,
    "header": [],
    "titles and header": ["Study 4, second wave", "Exported on 2027-01-04", ""],
    "comments and header": ["# made by export.py, version 2", "# units: none"],
}
REAL_FILES = {
    "*/*.csv*": ",",
    "ratings/ml-latest-small/*.csv": ",",
    "ratings/movietweetings/*.dat": "::",
    "networks/sachs.2005.continuous.txt": "\t",
    "votes/senate_voting_data.txt": "\t",
}


def make_tables(rng):
    """A few kinds of table, each as its names and its rows."""
    height = int(rng.choice([8, 40, 300]))
    people = ["Ann Lee", "Okafor, Chidi", "Sean O'Neil", "Li Wei", "Maria de la Cruz"]
    ratings = [
        [
            int(rng.integers(1, 50)),
            int(rng.integers(1, 900)),
            int(rng.integers(1, 11)) / 2,
            f"2027-01-{day:02} 09:30:00",
        ]
        for day in rng.integers(1, 29, height)
    ]
    yield ["user", "item", "rating", "time"], ratings
    yield ["user", "item"], [row[:2] for row in ratings]
    yield [f"x{j}" for j in range(12)], rng.normal(size=(height, 12)).round(3).tolist()
    answers = rng.choice(["yes", "no", "NA"], (height, 6)).tolist()
    yield (
        ["name", *(f"item {j}" for j in range(6))],
        [[f"{rng.choice(people)} {i}", *answers[i]] for i in range(height)],
    )


def format_line(row, style):
    delimiter, decimal, quotes_text = STYLES[style]
    cells = []
    for value in row:
        cell = str(value).replace(".", decimal) if isinstance(value, float) else str(value)
        is_quoted = (quotes_text and isinstance(value, str)) or (delimiter.strip() or delimiter) in cell
        cells.append(f'"{cell}"' if is_quoted else cell)
    return delimiter.join(cell.rjust(10) if style == "aligned columns" else cell for cell in cells)


def make_cases(folder):
    """Each file's group, its first lines, and its true delimiter."""
    rng = np.random.default_rng(0)
    path = folder / "table.txt"
    for style, (top, titles), line_end in product(STYLES, TOPS.items(), ["\n", "\r\n"]):
        for names, rows in make_tables(rng):
            lines = [] if titles is None else [*titles, format_line(names, style)]
            lines += [format_line(row, style) for row in rows]
            path.write_bytes((line_end.join(lines) + line_end).encode())
            yield (style, top), read_head(path, "utf-8"), STYLES[style][0]
    for pattern, delimiter in REAL_FILES.items():
        for path in sorted(DATA.glob(pattern)):
            yield ("real files",), read_head(path, "utf-8"), delimiter


def split_last_line(head, delimiter):
    line = head.rstrip().rpartition(b"\n")[2]
    if delimiter in (",", ";"):
        # Both libraries can skip a blank after the delimiter.
        line = line.replace(delimiter.encode() + b' "', delimiter.encode() + b'"')
    return [cell.strip() for cell in split_records(line, delimiter)[0][1]]


def with_hdscale(head):
    try:
        return split_head(head, "the table").delimiter
    except InputError:
        return None


def with_sniffer(head):
    try:
        return csv.Sniffer().sniff(head.decode(), delimiters=",;\t|: ").delimiter
    except csv.Error:
        return None


def with_clevercsv(heads):
    command = [Path(os.environ["HDSCALE_PEERS"], "peers", "bin", "python"), HERE / "peers" / "with_clevercsv.py"]
    texts = json.dumps([head.decode() for head in heads])
    return json.loads(subprocess.run(command, input=texts, text=True, stdout=subprocess.PIPE, check=True).stdout)


def main():
    with scratch() as folder:
        groups, heads, truths = zip(*make_cases(folder), strict=True)
    answers = {
        "hdscale": list(map(with_hdscale, heads)),
        "csv.Sniffer": list(map(with_sniffer, heads)),
        "CleverCSV": with_clevercsv(heads),
    }
    counts = defaultdict(Counter)
    for case, (head, truth) in enumerate(zip(heads, truths, strict=True)):
        fields = split_last_line(head, truth)
        right = [
            name for name, found in answers.items() if found[case] and split_last_line(head, found[case]) == fields
        ]
        for group in (*groups[case], "all"):
            counts[group].update(["files", *right])
    columns = ["files", *answers]
    print(" " * 34 + "".join(f"{name:>13}" for name in columns))
    for group in filter(counts.__contains__, [*STYLES, *TOPS, "real files", "all"]):
        print(f"{group:34}" + "".join(f"{counts[group][name]:13}" for name in columns))


if __name__ == "__main__":
    main()
