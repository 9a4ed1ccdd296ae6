"""Runs a program on a pseudo-terminal of its own, as a user's shell would."""

import contextlib
import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios

from harness import BINARY, SANITIZER_REPORT, environment


def take_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    # The tests themselves may run in the background, or under nohup.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


class Terminal:
    """`shown` is all that the program has written so far."""

    def __init__(self, command, env=None, columns=80, typed_ahead="", **options):
        self.window, device = pty.openpty()
        termios.tcsetwinsize(device, (24, columns))
        self.first_settings = self.settings()
        self.shown, self.seen = b"", 0
        self.type(typed_ahead)
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=environment({"TERM": "xterm", "LC_ALL": "C"} | (env or {})),
            start_new_session=True,
            preexec_fn=take_terminal,
            **dict.fromkeys(("stdin", "stdout", "stderr"), device) | options,
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        with contextlib.suppress(OSError):
            os.close(self.window)

    def settings(self):
        return termios.tcgetattr(self.window)

    def type(self, keys):
        os.write(self.window, keys.encode())

    def _read_more(self):
        assert select.select([self.window], [], [], 60)[0], f"nothing came after {self.shown[-2000:]}"
        try:
            self.shown += os.read(self.window, 4096)
        except OSError:  # no process has the terminal open
            return False
        return True

    def expect(self, pattern):
        """The next match, after that of the last call."""
        expected = re.compile(pattern.encode(), re.DOTALL)
        while not (found := expected.search(self.shown, self.seen)):
            assert self._read_more(), f"it ended without {pattern}, after {self.shown[-2000:]}"
        self.seen = found.end()
        return found

    def finish(self):
        """Waits for the end, and returns the exit status."""
        while self._read_more():
            pass
        assert not SANITIZER_REPORT.search(self.shown.decode(errors="replace")), self.shown
        return self.process.wait(60)


def shown_by(*arguments, **options):
    """What a quire command that succeeds writes to its terminal."""
    with Terminal([BINARY, *arguments], **options) as terminal:
        assert terminal.finish() == 0, terminal.shown
        return terminal.shown.decode()
