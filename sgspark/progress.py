"""Progress and messages, on standard error: a bar on a terminal, and plain lines in a log."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from sgspark.errors import escaped, escaped_lines
from sgspark.option_names import spelled

if TYPE_CHECKING:
    from sgspark.model.training_summary import Status

LINE_SECONDS = 10  # between a log's progress lines. A stage's first line comes after a fifth of this.
Update = Callable[[float, str], None]  # takes the fraction done, from 0 to 1, and some detail


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet
        self.seconds: dict[str, float] = {}  # of each finished stage
        self._update: Update | None = None  # of the stage that is running

    def say(self, message: str) -> None:
        if self.quiet:
            return
        with contextlib.suppress(BrokenPipeError):  # the log's reader has gone, and the run goes on without it
            print(escaped_lines(spelled(message)), file=sys.stderr, flush=True)

    def update(self, done: float, detail: str = "") -> None:
        """Show how far the running stage has come, from 0 to 1."""
        if self._update:
            self._update(done, detail)

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        started = time.perf_counter()
        display = self._bar if sys.stderr.isatty() and not self.quiet else self._lines
        with display(name) as self._update:
            try:
                yield
            finally:
                self._update = None
        self.seconds[name] = round(time.perf_counter() - started, 2)

    @contextlib.contextmanager
    def _lines(self, name: str) -> Iterator[Update]:
        last_line = ""
        due = time.monotonic() + LINE_SECONDS / 5

        def update(done: float, detail: str) -> None:
            nonlocal last_line, due
            line = f"{name}: {done:.0%}  {detail}".rstrip()
            if time.monotonic() >= due and line != last_line:
                self.say(line)
                last_line = line
                due = time.monotonic() + LINE_SECONDS

        yield update

    @contextlib.contextmanager
    def _bar(self, name: str) -> Iterator[Update]:
        from rich import console, progress

        details = progress.TextColumn("{task.description}", markup=False)
        columns: list[Any] = [name, progress.BarColumn(20), progress.TaskProgressColumn(), details]
        with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
            task = bar.add_task("", total=1)
            yield lambda done, detail: bar.update(task, completed=done, description=escaped(detail))


def speed_text(tokens: float, seconds: float) -> str:
    speed = tokens / seconds
    return f"{speed / 1e6:.1f}M tokens/s" if speed >= 1e6 else f"{speed:,.0f} tokens/s"


def status_text(status: "Status", tokens: int) -> str:
    """`tokens` is the corpus's size times the epochs."""
    left = timedelta(seconds=round(status.seconds * (1 / status.done - 1)))
    return f"{speed_text(tokens * status.done, status.seconds)}, {left} left, loss {status.loss:.3f}"
