"""The real app on a pseudo-terminal."""

import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import time

from command import COMMAND, wait_until

from stepaway.teaching.progress_file import edit_progress


class PseudoTerminal:
    """Runs `command` as a returning user. `is_new_user` leaves the progress file unchanged."""

    def __init__(
        self, *arguments, size=(80, 24), command=COMMAND, is_new_user=False, **environment
    ):
        if not is_new_user:
            with edit_progress() as progress:
                progress.welcomed = True
        self.master, self.slave = pty.openpty()
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.initial_attributes = termios.tcgetattr(self.master)
        self.output = bytearray()
        defaults = {
            k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "NO_COLOR")
        }
        defaults |= {"TERM": "xterm-256color", "COLORTERM": "", "LC_ALL": "C.UTF-8"}
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            env=defaults | environment,
            start_new_session=True,
            preexec_fn=self._set_controlling_terminal,
        )
        os.close(self.slave)

    @staticmethod
    def _set_controlling_terminal():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.process.kill()
        self.process.wait()
        self.close_master()

    def read_output(self, seconds):
        """Return the first bytes that arrive within `seconds`, and append them to `output`."""
        try:
            ready = select.select([self.master], [], [], seconds)[0]
            chunk = os.read(self.master, 1 << 16) if ready else b""
        except OSError:  # the other end has closed
            chunk = b""
        self.output += chunk
        return chunk

    def send_keys(self, keys):
        os.write(self.master, keys.encode())

    def wait_until(self, text, start=0):
        deadline = time.monotonic() + 40  # only so that a failure does not hang
        while text.encode() not in self.output[start:]:
            assert self.read_output(0.05) or self.process.poll() is None, self.output[-2000:]
            assert time.monotonic() < deadline, self.output[-2000:]

    def drain_output(self, idle_seconds=0.3):
        while self.read_output(idle_seconds):
            pass

    def wait_for_exit(self):
        wait_until(lambda: not self.read_output(0.02) and self.process.poll() is not None)
        return self.process.returncode

    def close_master(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None
