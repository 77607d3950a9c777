"""The memory budget, which sets block sizes and decides what stays in memory."""

import ctypes
import os
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
from dask.utils import format_bytes, parse_bytes

from hdscale.errors import InputError

MIB = 2**20
# Left free for libraries and kernels that load after the budget is drawn up, and for the allocator's slack.
_MARGIN = 160 * MIB
# The part of the margin that reading the input uses, by loading the compiler and the first kernels.
_LOADING = 64 * MIB
# The least free memory with which a job starts, and with which it goes on after reading its input.
_LEAST, _LEAST_AFTER_READING = 48 * MIB, 16 * MIB
# The shares of the free memory that are for the driver's own arrays and for running tasks.
_DRIVER_SHARE, _TASK_SHARE = 0.2, 0.3
# Reservations may cut the tasks' share down to this, since smaller blocks cost only time.
_LEAST_TASK_SHARE = 0.1
_SLURM_MEMORY = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass
class Budget:
    """Bytes that each of `processes` processes, running `threads` tasks at once, may still allocate.

    Half goes to data `kept` between passes, three tenths to running tasks, and the rest to the driver's own arrays.
    Arrays that cannot be cut smaller are `reserved`. They use the driver's share first, then the room for kept data,
    and last some of the tasks' share.
    """

    free: int
    threads: int
    processes: int = 1
    kept: int = 0
    reserved: int = 0
    # The bytes of arrays that exist already, which weigh as reservations do.
    counted: int = 0

    @property
    def per_task(self) -> int:
        share = min(_TASK_SHARE * self.free, self._unclaimed)
        return int(max(share, _LEAST_TASK_SHARE * self.free) / self.threads)

    @property
    def per_task_at_most(self) -> int:
        """What a task may use when nothing more will be kept between passes."""
        return self.per_task + self.room // (self.processes * self.threads)

    @property
    def driver(self) -> int:
        return int(_DRIVER_SHARE * self.free)

    @property
    def room(self) -> int:
        """Bytes that can still be kept between passes, over all processes."""
        overflow = max(0, self.reserved + self.counted - self.driver)
        return max(0, self.processes * (self.free // 2 - overflow) - self.kept)

    @property
    def reservable(self) -> int:
        """The most bytes that `reserve` would still accept."""
        return max(0, self._unclaimed - int(_LEAST_TASK_SHARE * self.free))

    @property
    def _unclaimed(self) -> int:
        return self.free - self.reserved - self.counted - self.kept // self.processes

    def small(self, size: int) -> bool:
        """Whether an input of this size is better read whole, once."""
        return size < min(self.room // 4, 2**28)

    def keep(self, size: int) -> bool:
        """Set `size` bytes aside if they fit, and say whether they did."""
        fits = size <= self.room
        if fits:
            self.kept += size
        return fits

    def reserve(self, size: int, purpose: str, remedy: str = "") -> None:
        """Set `size` bytes aside in each process for the rest of the job, or refuse the job."""
        self.require(size + int(_LEAST_TASK_SHARE * self.free), purpose, remedy)
        self.reserved += size

    def reserve_if_spare(self, size: int) -> bool:
        """Reserve `size` bytes if the tasks keep their whole share, and say whether they do."""
        fits = size <= self._unclaimed - _TASK_SHARE * self.free
        if fits:
            self.reserved += size
        return fits

    def count(self, *arrays: Any) -> None:
        """Count those of these arrays that are in memory, until they are freed."""
        for array in arrays:
            if isinstance(array, np.ndarray):
                self.counted += array.nbytes
                weakref.finalize(array, self._uncount, array.nbytes)

    def require(self, size: int, purpose: str, remedy: str = "") -> None:
        """Refuse, before allocating, work that cannot be cut any smaller."""
        if size > self._unclaimed:
            raise InputError(
                f"{purpose} needs {format_bytes(size)} but the memory limit leaves "
                f"{format_bytes(max(0, self._unclaimed))}; raise --memory-limit{remedy and ' or ' + remedy}"
            )

    def _uncount(self, size: int) -> None:
        self.counted -= size


def resident() -> int:
    return psutil.Process().memory_info().rss


def release_freed_memory() -> None:
    """Return to the system the memory that the allocators hold for reuse, which counts as resident until then."""
    pa.default_memory_pool().release_unused()
    # Of the C libraries only glibc has this call.
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def left_after_reading(free: int, grown: int) -> int:
    """What remains of `free` bytes when reading the input has added `grown` bytes to the process, if that is enough."""
    left = free - max(0, grown - _LOADING)
    if left < _LEAST_AFTER_READING:
        raise InputError(
            f"reading the input left {format_bytes(grown)} in memory, such as its labels, so the job needs at least "
            f"{format_bytes(_LEAST_AFTER_READING - left)} more than the memory limit allows; raise --memory-limit"
        )
    return left


def require_memory(limit: int | str | None, size: int, purpose: str) -> None:
    """Refuse arrays of `size` bytes, made before a job draws up its budget, that would pass the limit.

    No kernel compiles meanwhile, so they may use most of the margin. The job then finds them in the process.
    """
    Budget(free_memory(limit, resident()) + _MARGIN - _LEAST, 1).require(size, purpose)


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
