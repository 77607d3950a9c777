"""The memory budget, which sets the sizes of blocks and decides what stays in memory between passes.

The budget is only accounting: it allocates nothing, and code asks it before allocating. All sizes are in bytes.
"""

import ctypes
import os
import weakref
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from dask.utils import format_bytes, parse_bytes

from hdscale.declarations.shared import Size
from hdscale.errors import InputError

MIB = 2**20
# Left out of the budget for libraries and kernels that load later, and for memory that the allocator holds unused.
_MARGIN = 160 * MIB
# The part of the margin that is used while the input is read, by loading the compiler and the first kernels.
_MARGIN_USED_IN_READING = 64 * MIB
# The least free memory with which a job starts, and with which it goes on after reading its input.
_LEAST_AT_START = 48 * MIB
_LEAST_AFTER_READING = 16 * MIB
# The shares of the free memory for the driver's own arrays and for running tasks. The other half is for kept data.
_DRIVER_SHARE = 0.2
_TASK_SHARE = 0.3
# Reservations may cut the tasks' share down to this, since smaller blocks cost only time.
_LEAST_TASK_SHARE = 0.1
# With no limit given, a job plans for this share of the memory that is available.
_SHARE_OF_AVAILABLE = 0.7
_SLURM_MEMORY = ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE")
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass
class Budget:
    """How a job may use the `free` bytes of each of its `processes`, which each run `threads` tasks at once.

    Half is for data `kept` between passes, three tenths for running tasks, and a fifth for the driver's own arrays.
    Arrays that cannot be cut smaller are `reserved`. They use up the driver's share first, then the room for kept data,
    and last some of the tasks' share.
    """

    free: int
    threads: int
    processes: int = 1
    # Summed over all processes.
    kept: int = 0
    # In each process.
    reserved: int = 0
    # The bytes of arrays that exist already. They count as reserved until they are freed.
    counted: int = 0

    @property
    def per_task(self) -> int:
        """The bytes that one running task may use."""
        share = min(_TASK_SHARE * self.free, self._unclaimed)
        return int(max(share, _LEAST_TASK_SHARE * self.free) / self.threads)

    @property
    def per_task_at_most(self) -> int:
        """The bytes that one running task may use if nothing more is going to be kept between passes."""
        return self.per_task + self.room_to_keep // (self.processes * self.threads)

    @property
    def driver(self) -> int:
        """The bytes for the driver's own arrays."""
        return int(_DRIVER_SHARE * self.free)

    @property
    def room_to_keep(self) -> int:
        """The bytes that can still be kept between passes, over all processes."""
        overflow = max(0, self.reserved + self.counted - self.driver)
        return max(0, self.processes * (self.free // 2 - overflow) - self.kept)

    @property
    def reservable(self) -> int:
        """The most bytes that `reserve` would still accept."""
        return max(0, self._unclaimed - int(_LEAST_TASK_SHARE * self.free))

    @property
    def _unclaimed(self) -> int:
        return self.free - self.reserved - self.counted - self.kept // self.processes

    def is_small(self, size: int) -> bool:
        """Return whether an input of this size is small enough to read into memory whole."""
        return size < min(self.room_to_keep // 4, 2**28)

    def keep(self, size: int) -> bool:
        """Set `size` bytes aside for data kept between passes if there is room, and return whether there was."""
        fits = size <= self.room_to_keep
        if fits:
            self.kept += size
        return fits

    def release_all(self) -> None:
        """Forget all that was kept or reserved, once the arrays that it was for are gone."""
        self.kept = 0
        self.reserved = 0

    def reserve(self, size: int, purpose: str, remedy: str = "") -> None:
        """Set `size` bytes aside in each process for the rest of the job, or refuse the job as `require` does."""
        self.require(size + int(_LEAST_TASK_SHARE * self.free), purpose, remedy)
        self.reserved += size

    def reserve_if_spare(self, size: int) -> bool:
        """Reserve `size` bytes only if that leaves the tasks their whole share, and return whether it did."""
        fits = size <= self._unclaimed - _TASK_SHARE * self.free
        if fits:
            self.reserved += size
        return fits

    def charge_arrays(self, *arrays: object) -> None:
        """Charge NumPy arrays to the budget until they are freed. Others, such as arrays on disk, are ignored."""
        for array in arrays:
            if isinstance(array, np.ndarray):
                self.counted += array.nbytes
                weakref.finalize(array, self._uncount, array.nbytes)

    def require(self, size: int, purpose: str, remedy: str = "") -> None:
        """Raise InputError unless `size` bytes are free, for work that cannot be cut any smaller.

        In the message, `purpose` is what needs the memory, and `remedy` is what the user can do besides giving more.
        """
        if size > self._unclaimed:
            alternative = f" or {remedy}" if remedy else ""
            raise InputError(
                f"{purpose} needs {format_bytes(size)} but the memory limit leaves "
                f"{format_bytes(max(0, self._unclaimed))}; raise --memory-limit{alternative}"
            )

    def _uncount(self, size: int) -> None:
        self.counted -= size


def resident_bytes() -> int:
    """Return the bytes of physical memory that this process holds."""
    return psutil.Process().memory_info().rss


def release_freed_memory() -> None:
    """Return to the system the memory that the allocators hold for reuse, which counts as resident until then."""
    pa.default_memory_pool().release_unused()
    # Only glibc has this function.
    if trim := getattr(ctypes.pythonapi, "malloc_trim", None):
        trim(ctypes.c_size_t(0))


def free_after_reading(free: int, grown: int) -> int:
    """Return what remains of `free` bytes after reading the input has added `grown` bytes, or raise if too little."""
    left = free - max(0, grown - _MARGIN_USED_IN_READING)
    if left < _LEAST_AFTER_READING:
        raise InputError(
            f"reading the input left {format_bytes(grown)} in memory, such as its labels, so the job needs at least "
            f"{format_bytes(_LEAST_AFTER_READING - left)} more than the memory limit allows; raise --memory-limit"
        )
    return left


def require_memory(limit: Size | None, size: int, purpose: str) -> None:
    """Raise InputError if `size` more bytes would pass the limit, for arrays that are made before there is a budget.

    No kernel compiles at that stage, so they may use most of the margin. A later budget sees them as resident memory.
    """
    Budget(free_memory(limit, resident_bytes()) + _MARGIN - _LEAST_AT_START, 1).require(size, purpose)


def free_memory(limit: Size | None, used: int) -> int:
    """Return the bytes that a process that holds `used` bytes may add under `limit`, or raise if they are too few.

    With no limit it may add most of the memory that is available.
    """
    if limit is None:
        return max(_LEAST_AT_START, int(_SHARE_OF_AVAILABLE * _available_memory(used)))
    try:
        allowed = parse_bytes(limit)
    except ValueError, TypeError, AttributeError, OverflowError:
        raise InputError(f"the memory limit must be a size such as '4GiB', not {limit!r}") from None
    if allowed < used + _MARGIN + _LEAST_AT_START:
        raise InputError(
            f"the memory limit of {format_bytes(allowed)} is too small: the process already holds "
            f"{format_bytes(used)} and needs at least {format_bytes(used + _MARGIN + _LEAST_AT_START)}"
        )
    return allowed - used - _MARGIN


def _available_memory(used: int) -> int:
    """Return the fewest further bytes that the machine, the control group and Slurm allow this process."""
    available = psutil.virtual_memory().available
    for path in map(Path, _CGROUP_LIMITS):
        limit = path.read_text().strip() if path.exists() else ""
        if limit.isdigit():
            available = min(available, int(limit) - used)
    # Slurm puts a job's limit in a control group other than those above, but also states it in MiB in the environment.
    per_node, per_cpu, cpus = (int(os.environ.get(name) or 0) for name in _SLURM_MEMORY)
    allotted = MIB * (per_node or per_cpu * cpus)
    if allotted:
        available = min(available, allotted - used)
    return available
