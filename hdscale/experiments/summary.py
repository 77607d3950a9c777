"""The lines that an experiment wrote on its own result."""

import xarray as xr

from hdscale.experiments.result import EXPERIMENT, POWER
from hdscale.reporting.summary import Summary


def _stored_lines(result: xr.Dataset) -> list[str]:
    return list(result.attrs["summary"])


SUMMARIES = dict.fromkeys((EXPERIMENT, POWER), Summary(_stored_lines, verdict=None))
