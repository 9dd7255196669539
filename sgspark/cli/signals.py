"""Stopping a command on SIGTERM or Ctrl-C: it cleans up, and says nothing but why it stopped."""

import contextlib
import os
import signal
import sys
import threading
import warnings
from typing import Any

RESEND_SECONDS = 0.05
REASONS: dict[int, str] = {signal.SIGINT: "interrupted", signal.SIGTERM: "terminated"}


class StopOnSignal(contextlib.ExitStack):
    """Within this block, either signal raises KeyboardInterrupt.

    It must be that exception, because Py4J then drops the interrupted connection. After any other, Py4J would take
    the interrupted call's answer for the next call's.
    """

    signal_number = 0  # until a signal comes
    _is_unwinding = False

    def __enter__(self) -> "StopOnSignal":
        for number in REASONS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as a shell leaves SIGINT for a job in the background
                previous = signal.signal(number, self._receive)
                self.callback(self._restore, number, previous)
        return self

    def _restore(self, number: int, handler: Any) -> None:
        if number == signal.SIGTERM and self.signal_number == signal.SIGTERM:
            handler = signal.SIG_IGN  # a second SIGTERM must not cut the exit short
        signal.signal(number, handler)

    def _receive(self, number: int, frame: object) -> None:
        if self._is_unwinding and number == signal.SIGTERM:  # `timeout` sends two, and the clean-up must finish
            return
        self.signal_number = number
        self._is_unwinding = True
        # Spark's threads and finalizers complain when its JVM goes away beneath them.
        warnings.simplefilter("ignore")
        threading.excepthook = lambda failure: None
        sys.unraisablehook = self._resend_if_lost
        raise KeyboardInterrupt

    def _resend_if_lost(self, failure: Any) -> None:
        """Python discards an exception that is raised inside a finalizer, and the command would go on."""
        if failure.exc_type is KeyboardInterrupt:
            self._is_unwinding = False
            threading.Timer(RESEND_SECONDS, os.kill, (os.getpid(), self.signal_number)).start()
