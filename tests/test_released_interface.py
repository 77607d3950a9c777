"""Every name, parameter and flag that release 0.1.0 had is still there."""

import inspect
import json
from functools import reduce
from operator import attrgetter
from pathlib import Path

import pytest

import hdscale
from hdscale.cli import main

# For each function, its positional parameters, a star, and its keywords.
RELEASED = json.loads((Path(__file__).parent / "fixtures" / "interface-0.1.0.json").read_text())


def test_names():
    assert set(RELEASED["names"].split()) <= set(hdscale.__all__)
    assert all(getattr(hdscale, name) for name in hdscale.__all__)


@pytest.mark.parametrize("name", RELEASED["parameters"])
def test_parameters(name):
    positional, keywords = (names.split() for names in RELEASED["parameters"][name].split("*"))
    parameters = inspect.signature(attrgetter(name)(hdscale)).parameters
    present = [name for name, parameter in parameters.items() if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
    assert present[: len(positional)] == positional
    assert set(keywords) <= set(parameters)


@pytest.mark.parametrize("name", RELEASED["flags"])
def test_flags(name):
    command = reduce(lambda group, word: group.commands[word], name.split(), main)
    present = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
    assert set(RELEASED["flags"][name].split()) <= present
