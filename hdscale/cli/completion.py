"""Commands that fit and use a completion."""

from typing import Any

import click

import hdscale
from hdscale.cli import options
from hdscale.cli.options import number_or_word, option
from hdscale.cli.running import call, fit, say

_model = click.argument("model")
_table = options.combine(
    option("-o --out", "FILE", "Table to write: .csv, .tsv or .parquet.", required=True),
    options.overwrite,
    options.quiet,
)


@click.command()
@options.data
@option("--penalty", "VALUE", "A number, or auto to choose it on held-out entries. [auto]", callback=number_or_word)
@option("--weighting", float, "Power of the counts that weights the norm, from 0 to 1. [0.5]")
@option("--offsets/--no-offsets", bool, "Fit a mean and row and column offsets. [on]")
@option("--offset-penalty", float, "Ridge on the offsets. [3]")
@option("--max-rank", int, "Cap on the rank. [256 up to 500,000 entries, else 64]")
@option("--tol", float, "Relative duality gap to reach. [1e-4 up to 20,000 entries, else 5e-3]")
@option("--max-iter", int, "Most sweeps. [1000]")
@option("--method", ("factors", "proximal"), "The fast solver, or the textbook one. [factors]")
@option("--validation", ("random", "latest"), "Which entries to hold out. [random]")
@option("--repeats", ("latest", "all"), "Which observations of a repeated pair enter the loss. [latest]")
@option("--warm-start", "MODEL", "Earlier model to begin from.")
@options.combine(options.running, options.reading, options.timed)
def complete(data: tuple[str, ...], **given: Any) -> None:
    """Fit a low-rank model to ratings, or to any table with holes."""
    fit("complete", options.sources(data), **given)


@click.command()
@_model
@click.argument("pairs")
@option("--clip/--no-clip", bool, "Clip to the range of the training values. [on]")
@options.combine(_table, options.text)
def predict(model: str, pairs: str, **given: Any) -> None:
    """Predict the (row, column) pairs in a table."""
    counts = call(hdscale.predict, model, pairs, **given).attrs
    say([f"Predicted {counts['pairs']:,} pairs; {counts['fallbacks']:,} had an unknown row or column."], given["out"])


@click.command()
@_model
@option("-k --k", int, "Columns to list for each row. [10]")
@option("--rows", "FILE", "Only these rows, one id a line.")
@option("--blocked", "FILE", "Never list these columns, one id a line.")
@options.combine(_table, options.memory, options.cluster)
def recommend(model: str, **given: Any) -> None:
    """List each row's best unseen columns."""
    counts = call(hdscale.recommend, model, **given).attrs
    lines = [f"Made {counts['recommendations']:,} recommendations for {counts['rows']:,} rows."]
    if "blocked" in counts:
        lines.append(f"Blocked {counts['blocked']:,} columns; {counts['blocked_unknown']:,} ids were not in the model.")
    say(lines, given["out"])


@click.command()
@options.combine(_model, options.data, options.memory, options.quiet, options.reading, options.timed)
def evaluate(model: str, data: tuple[str, ...], **given: Any) -> None:
    """Measure a model's error on held-out entries."""
    errors = call(hdscale.evaluate, model, options.sources(data), **given)
    rows = zip(*(errors[name].values for name in ("pairs", "count", "rmse", "mae")), strict=True)
    lines = [
        f"{name}: {count:,} pairs" + f", RMSE {rmse:.4f}, MAE {mae:.4f}" * bool(count)
        for name, count, rmse, mae in rows
    ]
    say([*errors.attrs["notes"], *lines])


@click.command()
@options.combine(_model, options.data)
@option("-o --out", "PATH", "Zarr store to write the larger model to.", required=True)
@options.combine(options.memory, options.quiet, options.reading, options.timed)
def fold_in(model: str, data: tuple[str, ...], **given: Any) -> None:
    """Add new rows to a model without refitting it."""
    fit("fold_in", model, options.sources(data), **given)


@click.command()
@options.combine(_model, options.data)
@option("-o --out", "PATH", "File to write: .csv, .tsv, .parquet, .npy or .zarr.", required=True)
@options.combine(options.overwrite, options.quiet, options.reading)
def fill(model: str, data: tuple[str, ...], **given: Any) -> None:
    """Write a table with its holes filled by the model."""
    filled = call(hdscale.fill, model, options.sources(data), **given)
    say([f"Filled the holes of a {filled.shape[0]:,} x {filled.shape[1]:,} table."], given["out"])


COMMANDS = (complete, predict, recommend, evaluate, fold_in, fill)
