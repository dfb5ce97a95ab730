"""Define the progress report of a batch or an audit."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Progress:
    """A snapshot of a running job's progress."""

    completed_count: int  # replicates, summed over all cells
    total_count: int
    rate: float = 0.0  # recent replicates per second
    is_compiling: bool = False
    wait_message: str = ""  # a sentence on any delay other than compilation
    compile_seconds_remaining: float = 0.0  # a rough estimate

    @property
    def seconds_remaining(self) -> float | None:
        """The estimated time to completion, or None while `rate` is 0."""
        return (self.total_count - self.completed_count) / self.rate if self.rate else None
