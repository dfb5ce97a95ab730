"""Handle the signals with which a terminal, a user or a job scheduler stops the process."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def list_stop_signals() -> list[signal.Signals]:
    """Return the platform's stop signals, without SIGHUP if it is ignored, as under nohup."""
    stop_signals = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        stop_signals.append(signal.SIGHUP)
    return stop_signals


@contextmanager
def handle_stop_signals(handler: Callable[[], None]) -> Iterator[None]:
    """Call `handler` at each stop signal, and restore the previous handlers on exit."""
    previous_handlers = {
        number: signal.signal(number, lambda *_: handler()) for number in list_stop_signals()
    }
    try:
        yield
    finally:
        for number, previous_handler in previous_handlers.items():
            signal.signal(number, previous_handler)
