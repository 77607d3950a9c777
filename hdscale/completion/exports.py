"""A completion as a table of its rows or its columns, with their factors and offsets."""

from hdscale.completion.result import COMPLETION
from hdscale.reporting.exports import FACTOR_PARTS

EXPORTS = {COMPLETION: FACTOR_PARTS}
