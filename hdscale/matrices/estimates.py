"""Rough sizes of what these functions hold in memory, for a pipeline's dry run."""

from hdscale.declarations.sizes import Footprint
from hdscale.matrices.options import INGEST

# Ingest holds nothing but what parsing takes, which is counted for every step.
FOOTPRINTS = {INGEST: lambda data, options: Footprint(0)}
