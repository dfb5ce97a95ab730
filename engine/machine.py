"""Fit jobs to the machine's cores and memory, and keep worker processes from being orphaned."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

lazy import psutil
lazy from loky import cpu_count

from stepaway.engine.errors import InputError
from stepaway.engine.families import Family
from stepaway.engine.generate.data_settings import DataSettings


def estimate_selection_bytes(
    row_count: int, column_count: int, family: Family, needs_tuning: bool = False
) -> int:
    """Return an upper bound on the memory of one `Selector`.

    It counts the sample, two bases, the triangular factor and the family's workspace, and triples
    the total if `needs_tuning`, that is, if the selector has a tuning workspace.
    """
    max_rank = min(row_count, column_count)
    value_count = (
        row_count * column_count
        + 2 * max_rank * row_count
        + max_rank * max_rank
        + 16 * (row_count + column_count)
        + family.count_workspace_values(row_count, column_count)
    )
    return (3 if needs_tuning else 1) * 8 * value_count


def estimate_replicate_bytes(data: DataSettings, needs_tuning: bool = False) -> int:
    """Return an upper bound on the memory needed to draw, fit and evaluate one replicate."""
    row_count = data.observations + data.holdout + data.validation_row_count
    column_count = data.column_count
    max_rank = min(data.observations, column_count)
    data_bytes = 8 * (row_count * (column_count + data.design.count_factors(data)) + max_rank**2)
    selection_bytes = estimate_selection_bytes(
        data.observations, column_count, data.family, needs_tuning
    )
    return data_bytes + selection_bytes


def count_workers(requested_count: int | None, bytes_per_worker: int) -> int:
    """Return `requested_count`, or else the number of usable cores, reduced to fit in memory."""
    return min(requested_count or int(cpu_count()), require_memory(bytes_per_worker))


def require_memory(required_bytes: int) -> int:
    """Return how many jobs of `required_bytes` fit in 80% of the available memory, at least 1.

    Raise `InputError` if one job exceeds all the available memory.
    """
    available_bytes = _get_available_memory()
    if required_bytes > available_bytes:
        raise InputError(
            f"This needs about {required_bytes / 1e9:.1f} GB of memory, and "
            f"{max(available_bytes, 0) / 1e9:.1f} GB is free. Use fewer rows or candidates."
        )
    return max(1, int(0.8 * available_bytes / required_bytes))


def _get_available_memory() -> int:
    """Return the bytes that this process can still allocate, under its tightest limit."""
    process = psutil.Process()
    usage = process.memory_info()
    remaining_bytes = [psutil.virtual_memory().available]
    with suppress(AttributeError):  # not every system has address-space limits
        address_space_limit = process.rlimit(psutil.RLIMIT_AS)[0]
        if address_space_limit > 0:
            remaining_bytes.append(address_space_limit - usage.vms)
    with suppress(OSError):  # containers and Slurm jobs are limited through control groups
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            cgroup_path = line.split(":", 2)[2]
            remaining_bytes += [limit - usage.rss for limit in _read_cgroup_limits(cgroup_path)]
    return int(min(remaining_bytes))


def _read_cgroup_limits(cgroup_path: str) -> list[int]:
    """Return the memory limits, in bytes, of a control group (v2 or v1) and its ancestors."""
    limits = []
    for directory in (Path(cgroup_path), *Path(cgroup_path).parents):
        for root, file_name in (("", "memory.max"), ("/memory", "memory.limit_in_bytes")):
            with suppress(OSError, ValueError):  # the file is absent, or holds "max"
                limits.append(int(Path(f"/sys/fs/cgroup{root}{directory}", file_name).read_text()))
    return limits


def exit_with_parent(parent_pid: int) -> None:
    """Start a thread that ends this process soon after process `parent_pid` ends or is killed."""

    def poll_parent() -> None:
        with suppress(psutil.Error):
            parent = psutil.Process(parent_pid)
            while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.25)
        os._exit(1)

    threading.Thread(target=poll_parent, daemon=True).start()
