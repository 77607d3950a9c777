"""An option is checked in the same way, whether it comes from Python, a command line or a pipeline."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import hdscale
from hdscale.catalogue import all_functions
from hdscale.cli import main
from hdscale.cli.commands import DeclaredCommand
from hdscale.declarations.functions import Function
from hdscale.declarations.options import Options, option
from hdscale.declarations.public import public
from hdscale.declarations.values import Choice, Count, Either, Flag, Number, Pairs, Several, Value


@given(st.floats(allow_nan=True, allow_infinity=True))
def test_a_number_is_accepted_exactly_within_its_bounds_and_survives_being_text(number):
    share = Number(above=0, at_most=1)
    if 0 < number <= 1:
        assert share.check("share", share.parse(repr(number))) == number
    else:
        with pytest.raises(hdscale.InputError, match="share must be a number above 0 and at most 1, not"):
            share.check("share", number)


@pytest.mark.parametrize(
    ("value_type", "given_value", "checked"),
    [
        (Count(), np.int64(3), 3),
        (Number(), np.float32(0.5), 0.5),
        (Flag(), np.True_, True),
        (Several(Number()), np.array([1, 2]), (1.0, 2.0)),
        (Several(Number()), np.array(2.0), (2.0,)),
        (Several(Value("a name")), "abc", ("abc",)),
        (Either(Number(), Choice("auto")), "auto", "auto"),
    ],
)
def test_values_become_plain_python(value_type, given_value, checked):
    assert repr(value_type.check("x", given_value)) == repr(checked)


@pytest.mark.parametrize(
    ("value_type", "value"),
    [
        (Count(), 2.5),
        (Count(), True),
        (Number(), "1"),
        (Flag(), "false"),
        (Flag(), [False]),
        (Flag(), (2, 3)),
        (Number(), np.timedelta64(90, "D")),
        (Several(Number(), at_least=1), []),
    ],
)
def test_a_value_of_another_type_is_refused(value_type, value):
    with pytest.raises(hdscale.InputError, match=re.escape(f"not {value!r}")):
        value_type.check("x", value)


def test_text_is_read_by_the_type():
    assert Count().parse("1e5") == 100_000
    assert Flag().parse("No") is False
    assert Pairs("FROM=TO", commas=True).parse_flag(("a=1,b=2", "x=y=3")) == {"a": "1", "b": "2", "x=y": "3"}
    assert Pairs("NAME=VALUE").parse_flag(("url=a?b=c,d",)) == {"url": "a?b=c,d"}


def test_the_three_interfaces_give_one_message(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    message = "weighting must be a number at least 0 and at most 1, not 2"
    with pytest.raises(hdscale.InputError, match=message):
        hdscale.complete("r.csv", weighting=2)
    assert message in CliRunner().invoke(main, "complete r.csv --weighting 2").stderr
    Path("p.yaml").write_text("steps:\n  fit:\n    run: complete\n    data: r.csv\n    weighting: 2\n")
    with pytest.raises(hdscale.InputError, match=f"line 5: {message}"):
        hdscale.run_pipeline("p.yaml")


def test_one_declaration_gives_the_check_the_flag_and_the_help():
    class Steps(Options):
        step_size: float = option(Number(at_most=2), "How far to go.", default=1.0)

    declared = Function(name="walk", command="walk", purpose="Walk.", groups=[Steps])

    @public(declared)
    def walk(step_size=1.0):
        """Walk."""
        return Steps.from_arguments(locals())

    assert walk(2) == Steps(step_size=2.0)
    with pytest.raises(hdscale.InputError, match="step_size must be"):
        walk(3)
    assert "step_size : a number above 0 and at most 2, default=1.0\n    How far to go." in walk.__doc__
    shown = CliRunner().invoke(DeclaredCommand(declared), "--help").stdout
    assert re.search(r"--step-size NUMBER +How far to go. \[1.0\]", shown)


def test_every_public_function_is_declared():
    modules = {"": hdscale, "simulate.": hdscale.simulate, "plot.": hdscale.plot}
    functions = {
        prefix + name
        for prefix, module in modules.items()
        for name in dir(module)
        if inspect.isfunction(value := getattr(module, name)) and value.__module__.startswith(module.__name__)
        if not name.startswith("_")
    }
    assert functions == {function.name for function in all_functions() if function.is_command}


def test_a_warning_points_at_the_line_that_called_hdscale():
    samples = np.sign(np.random.default_rng(0).normal(size=(200, 8)).cumsum(axis=1))
    with pytest.warns(hdscale.ConvergenceWarning) as caught:
        hdscale.select_graph(samples, penalty=0.01, max_iter=1)
    assert caught[0].filename == __file__


def test_a_misspelt_option_gets_a_suggestion():
    with pytest.raises(hdscale.InputError, match="unknown option 'penlty'; did you mean 'penalty'"):
        hdscale.complete("r.csv", penlty=1)
