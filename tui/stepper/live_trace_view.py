"""A trace view that computes its trace in a worker thread, and shows frames as they arrive."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from threading import Event

from textual import work
from textual.message import Message
from textual.worker import get_current_worker

from stepaway.engine.errors import StepawayError
from stepaway.engine.threads import check_cancelled, run_until_cancelled
from stepaway.engine.trace.frames import Trace
from stepaway.reports.narration.narrator import Narrator
from stepaway.tui.data_sources import DataSource, GeneratedSource, UserTableSource
from stepaway.tui.stepper.trace_view import TraceView
lazy from stepaway.tui.widgets.dialogs import ErrorDialog

_PROGRESS_DELAY_SECONDS = (
    0.1  # the previous trace stays this long, so that fast work cannot flicker
)
_PAINT_TIMEOUT_SECONDS = 0.1
_FIRST_UPDATE_DELAY_SECONDS = 0.012
_UPDATE_INTERVAL_SECONDS = 0.25


@dataclass
class _TraceJob:
    """One request to compute a trace."""

    data_source: DataSource
    blind_theme: str  # "" unless the truth is hidden
    start_time: float = field(default_factory=time.monotonic)
    has_ended: bool = False  # finished, failed or stopped


@dataclass
class TraceUpdated(Message, bubble=False, namespace="work"):
    """The worker has added frames to `trace`. The view sets `painted_event` after showing them."""

    job: _TraceJob
    trace: Trace
    painted_event: Event = field(default_factory=Event)


@dataclass
class TraceFailed(Message, bubble=False, namespace="work"):
    """The worker has stopped with `error`."""

    job: _TraceJob
    error: Exception


@dataclass
class TraceViewChanged(Message):
    """`trace_view` shows more frames of its latest data source, or a notice about it."""

    trace_view: LiveTraceView


class LiveTraceView(TraceView):
    """Traces one data source at a time. Messages from superseded jobs are ignored."""

    _trace_job: _TraceJob | None = None

    @property
    def is_tracing(self) -> bool:
        return bool(self._trace_job and not self._trace_job.has_ended)

    @property
    def data_source(self) -> DataSource | None:
        return self._trace_job.data_source if self._trace_job else None

    @property
    def is_trace_complete(self) -> bool:
        return bool(self.narrator and self.narrator.trace.stop_reason)

    def copy_trace(self, other: LiveTraceView) -> None:
        """Show the same trace and frame as `other`. Only an incomplete trace is recomputed."""
        assert other.data_source is not None
        if other.is_trace_complete:
            self.reset_trace(other.requested_index)
            self._trace_job = _TraceJob(other.data_source, "", has_ended=True)
            self.response_name = other.response_name
            self.narrator = other.narrator
        else:
            self.open_source(other.data_source, other.requested_index)

    def open_source(self, data_source: DataSource, frame_index: int, blind_theme: str = "") -> None:
        """Start tracing `data_source`, and show `frame_index` once it has been computed.

        A `blind_theme` hides the truth, and gives the terms that theme's names.
        """
        self.reset_trace(frame_index, allows_marking=bool(blind_theme))
        self._trace_job = _TraceJob(data_source, blind_theme)
        self.data_view.requested_column = None
        self._compute_trace(self._trace_job)
        self.set_timer(_PROGRESS_DELAY_SECONDS, partial(self._show_progress, self._trace_job))

    def stop_tracing(self) -> None:
        """Cancel the running job, if there is one. The frames computed so far remain."""
        if self._trace_job and self.is_tracing:
            self._trace_job.has_ended = True
            self._show_notice("Stopped. Press e to change the settings, or n for new data.")

    @work(thread=True, exclusive=True)
    def _compute_trace(self, job: _TraceJob) -> None:
        worker = get_current_worker()
        next_update_time = time.monotonic() + _FIRST_UPDATE_DELAY_SECONDS
        try:
            with run_until_cancelled(lambda: worker.is_cancelled or job.has_ended):
                tracer = job.data_source.make_tracer()
                for _ in tracer:
                    check_cancelled()
                    if tracer.trace.stop_reason is None and time.monotonic() > next_update_time:
                        message = TraceUpdated(job, tracer.trace)
                        self.post_message(message)
                        # Waiting frees the GIL, for which the paint would otherwise compete.
                        message.painted_event.wait(_PAINT_TIMEOUT_SECONDS)
                        next_update_time = time.monotonic() + _UPDATE_INTERVAL_SECONDS
                self.post_message(TraceUpdated(job, tracer.trace))
        except (StepawayError, MemoryError) as error:
            self.post_message(TraceFailed(job, error))

    def _show_progress(self, job: _TraceJob) -> None:
        """Show the elapsed time once a second, until `job` ends or is superseded."""
        if job is self._trace_job and not job.has_ended:
            seconds = time.monotonic() - job.start_time
            self._show_notice(
                f"Working… {seconds:.0f} s; esc stops it" if seconds >= 1 else "Working…"
            )
            self.set_timer(1, partial(self._show_progress, job))

    def _show_notice(self, notice: str) -> None:
        self.notice = notice
        self.post_message(TraceViewChanged(self))

    def on_work_trace_failed(self, message: TraceFailed) -> None:
        if message.job is self._trace_job:
            message.job.has_ended = True
            self._show_notice("The model could not be computed. Press e to change the settings.")
            self.app.push_screen(ErrorDialog(message.error))

    def on_work_trace_updated(self, message: TraceUpdated) -> None:
        job = message.job
        trace = message.trace
        if job is not self._trace_job or (job.has_ended and trace.stop_reason):
            return
        if self.narrator:
            self.mutate_reactive(TraceView.narrator)  # its trace has more frames
        elif job.blind_theme:
            narrator = replace(Narrator.from_trace(trace), hides_truth=True)
            self.apply_name_theme(narrator, job.blind_theme, job.data_source.index)
        elif isinstance(job.data_source, GeneratedSource) and job.data_source.theme:
            narrator = Narrator.from_trace(trace)
            self.apply_name_theme(narrator, job.data_source.theme, job.data_source.index)
        else:
            is_user_table = isinstance(job.data_source, UserTableSource)
            self.response_name = trace.dataset.response_name if is_user_table else ""
            self.narrator = Narrator.from_trace(trace)
        if trace.stop_reason:
            job.has_ended = True
            self.notice = ""
        self.app.call_after_paint(message.painted_event.set)
        self.post_message(TraceViewChanged(self))
