"""The manual is true: its examples run, its links resolve, and its reference is the program's."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hdscale.catalogue import PACKAGES
from hdscale.cli import main
from hdscale.cli.reference import write_page
from tests.examples import SIMULATED

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^(<!-- not run -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    """The language, first line number and code of each example that is to be run."""
    text = page.read_text()
    return [
        (found[2], text.count("\n", 0, found.start(3)) + 1, found[3])
        for found in FENCE.finditer(text)
        if found[2] in ("python", "sh") and not found[1]
    ]


def run_shell(code):
    """Plain hdscale commands run in this process, which has the libraries and kernels loaded.

    One with a memory limit needs a process of its own, since this one grows with the tests that it has run.
    """
    for line in [code] if "<<" in code else code.replace("\\\n", " ").splitlines():
        unquoted = re.sub(r"""'[^']*'|#.*""", "", line)
        if line.startswith("hdscale ") and not re.search(r"[|&;<>$*]|--memory-limit", unquoted):
            done = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
            assert done.exit_code == 0, f"{line}\n{done.output}"
        elif unquoted.strip():
            path = os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"]))
            subprocess.run(["bash", "-euc", line], env=os.environ | {"PATH": path}, check=True)


def provide(code):
    """Put in the working folder the files that `code` names."""

    def named(name):
        return re.search(rf"(?<![\w.-]){re.escape(name)}", code)

    for folder in filter(named, ("pipelines/", "cluster_configs/")):
        shutil.copytree(ROOT / folder, folder)
    for name in filter(named, SIMULATED):
        SIMULATED[name](name)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    provide("\n".join(code for *_, code in blocks(page)))
    names = {}
    for language, line, code in blocks(page):
        if language == "sh":
            run_shell(code)
        else:
            exec(compile("\n" * (line - 1) + code, page, "exec"), names)


def prose(page):
    return FENCE.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    found = re.findall(r"\]\((?!\w+://)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_resolve(page):
    broken = [(to, anchor) for to, anchor in links(page) if not to.exists() or (anchor and anchor not in anchors(to))]
    assert not broken


def test_the_readme_links_to_every_page():
    assert {page.resolve() for page in PAGES[1:]} <= {to for to, _ in links(PAGES[0])}


@pytest.mark.parametrize("package", PACKAGES)
def test_the_reference_is_what_the_declarations_give(package):
    page = ROOT / "docs" / "reference" / f"{package}.md"
    assert page.read_text() == write_page(package), "run python -m hdscale.cli.reference docs/reference"
