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


class Stop(contextlib.ExitStack):
    """Within this block, either signal raises KeyboardInterrupt.

    Py4J drops a connection that this exception interrupts. After any other, it would take the interrupted call's
    answer for the next call's.
    """

    received = 0  # the signal's number, if one came
    _is_unwinding = False

    def __enter__(self) -> "Stop":
        for number in REASONS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as a shell leaves SIGINT for a job in the background
                self.callback(self._restore, number, signal.signal(number, self._receive))
        return self

    def _restore(self, number: int, handler: Any) -> None:
        signal.signal(number, signal.SIG_IGN if self.received == number == signal.SIGTERM else handler)

    def _receive(self, number: int, frame: object) -> None:
        if self._is_unwinding and number == signal.SIGTERM:  # `timeout` sends two, and the clean-up must finish
            return
        self.received, self._is_unwinding = number, True
        # Spark's threads and finalizers complain when its JVM goes away beneath them.
        warnings.simplefilter("ignore")
        threading.excepthook = lambda failure: None
        sys.unraisablehook = self._resend_if_lost
        raise KeyboardInterrupt

    def _resend_if_lost(self, failure: Any) -> None:
        """Python discards an exception that is raised inside a finalizer, and the command would go on."""
        if failure.exc_type is KeyboardInterrupt:
            self._is_unwinding = False
            threading.Timer(RESEND_SECONDS, os.kill, (os.getpid(), self.received)).start()
