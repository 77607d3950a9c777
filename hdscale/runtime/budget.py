"""The memory budget, which sets block sizes and decides what stays in memory."""

import os
from dataclasses import dataclass
from pathlib import Path

import psutil
from dask.utils import format_bytes, parse_bytes

from hdscale.errors import InputError

MIB = 2**20
# Left free for libraries and kernels that load after the budget is drawn up, and for the allocator's slack.
_MARGIN = 160 * MIB
_LEAST = 48 * MIB
_SLURM_MEMORY = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass
class Budget:
    """Bytes that each of `processes` processes, running `threads` tasks at once, may still allocate.

    Half goes to data kept between passes, three tenths to running tasks, and the rest to the driver's
    own arrays.
    """

    free: int
    threads: int
    processes: int = 1
    kept: int = 0

    @property
    def per_task(self) -> int:
        return int(0.3 * self.free / self.threads)

    @property
    def per_task_at_most(self) -> int:
        """What a task may use when nothing more will be kept between passes."""
        return self.per_task + self.room // (self.processes * self.threads)

    @property
    def driver(self) -> int:
        return int(0.2 * self.free)

    @property
    def room(self) -> int:
        """Bytes that can still be kept between passes, over all processes."""
        return max(0, self.processes * self.free // 2 - self.kept)

    def small(self, size: int) -> bool:
        """Whether an input of this size is better read whole, once."""
        return size < min(self.room // 4, 2**28)

    def keep(self, size: int) -> bool:
        """Set `size` bytes aside if they fit, and say whether they did."""
        fits = size <= self.room
        self.kept += size * fits
        return fits

    def reserve(self, size: int, purpose: str, remedy: str = "") -> None:
        """Make room for `size` bytes of the driver's own, at the cost of what is kept between passes."""
        self.require(int(size / 0.7), purpose, remedy)
        self.kept += max(0, size - self.driver) * (self.processes == 1)

    def require(self, size: int, purpose: str, remedy: str = "") -> None:
        """Refuse, before allocating, work that cannot be cut any smaller."""
        if size > self.free:
            raise InputError(
                f"{purpose} needs {format_bytes(size)} but the memory limit leaves {format_bytes(self.free)}; "
                f"raise --memory-limit{remedy and ' or ' + remedy}"
            )


def resident() -> int:
    return psutil.Process().memory_info().rss


def free_memory(limit: int | str | None, used: int) -> int:
    """What a process that holds `used` bytes may add under `limit`; with no limit, most of what is available."""
    if limit is None:
        available = psutil.virtual_memory().available
        for path in map(Path, _CGROUP_LIMITS):
            if path.exists() and (text := path.read_text().strip()).isdigit():
                available = min(available, int(text) - used)
        # Slurm keeps a job's limit in a control group of its own, and states it in MiB.
        per_node, per_cpu, cpus = (int(os.environ.get(name) or 0) for name in _SLURM_MEMORY)
        if allotted := MIB * (per_node or per_cpu * cpus):
            available = min(available, allotted - used)
        return max(_LEAST, int(0.7 * available))
    try:
        allowed = parse_bytes(limit)
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"the memory limit must be a size such as '4GiB', not {limit!r}") from None
    if allowed < used + _MARGIN + _LEAST:
        raise InputError(
            f"the memory limit of {format_bytes(allowed)} is too small: the process already holds "
            f"{format_bytes(used)} and needs at least {format_bytes(used + _MARGIN + _LEAST)}"
        )
    return allowed - used - _MARGIN
