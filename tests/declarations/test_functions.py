"""Every public function agrees with its declaration, is documented from it, and has an example that runs."""

import doctest
import inspect
import re

import pytest

from hdscale.catalogue import all_functions
from hdscale.readers.options import Reading, ReadOptions

FUNCTIONS = list(all_functions())
# A step that is no command is called only by pipelines.
PUBLIC = [function for function in FUNCTIONS if function.is_command]


def name_of(function):
    return function.name


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_the_signature_has_the_declared_options_and_defaults(function):
    parameters = inspect.signature(function.load()).parameters.values()
    named = {one.name: one.default for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)}
    declared = {
        name: inspect.Parameter.empty if one.is_required else one.default for name, one in function.options.items()
    }
    assert named == declared
    assert [one.name for one in parameters if one.kind is one.VAR_KEYWORD] == (["reading"] if function.reading else [])
    assert "Any" not in [str(one.annotation).removeprefix("typing.") for one in parameters]


@pytest.mark.parametrize("function", FUNCTIONS, ids=name_of)
def test_each_default_is_a_valid_value_in_its_checked_form(function):
    for name, option in (function.options | function.reading_options).items():
        assert option.meaning.endswith("."), name
        if not option.is_required:
            assert option.check(name, option.default) == option.default, name


def test_the_signature_of_the_reading_options_has_them_all():
    assert set(Reading.__annotations__) == set(ReadOptions.declared)


@pytest.mark.parametrize("function", PUBLIC, ids=name_of)
def test_help_gives_every_parameter_and_what_is_returned(function):
    text = function.load().__doc__
    assert set(re.findall(r"^(\w+) : ", text, re.MULTILINE)) == {*function.options, *function.reading_options}
    returns_nothing = str(inspect.signature(function.load()).return_annotation) == "None"
    assert ("\nReturns\n" in text) != returns_nothing


@pytest.mark.parametrize("function", PUBLIC, ids=name_of)
def test_the_example_runs(function, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(function.load().__doc__, {}, function.name, None, 0)
    assert any(step.want for step in example.examples), "an example must show something"
    assert not doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example).failed
