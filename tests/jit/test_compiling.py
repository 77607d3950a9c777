"""An edit to any module that a kernel depends on changes the name under which its machine code is cached."""

import pytest

from hdscale.jit import compiling

SOURCES = {
    "__init__.py": "",
    "kernel.py": "from hdscale.a.b import (\n    first,\n    second as other,\n)\nimport hdscale.plain\n",
    "a/b/__init__.py": "",
    "a/b/first.py": "from hdscale.constants import SIZE\n",
    "a/b/second.py": "from hdscale.kernel import cycle\n",
    "constants.py": "SIZE = 1\n",
    "plain.py": "",
    "unused.py": "",
}


@pytest.mark.parametrize("edited", sorted(SOURCES.keys() - {"__init__.py"}))
def test_the_hash_follows_every_form_of_import(tmp_path, monkeypatch, edited):
    monkeypatch.setattr(compiling, "_SOURCE_ROOT", tmp_path)
    monkeypatch.setattr(compiling, "_scan_module", compiling._scan_module.__wrapped__)
    source_hash = compiling._source_hash.__wrapped__
    (tmp_path / "hdscale/a/b").mkdir(parents=True)
    for name, text in SOURCES.items():
        (tmp_path / "hdscale" / name).write_text(text)
    before = source_hash("hdscale.kernel")
    (tmp_path / "hdscale" / edited).write_text(SOURCES[edited] + "EDITED = True\n")
    assert (source_hash("hdscale.kernel") == before) == (edited == "unused.py")
