import io

from sgspark import progress
from sgspark.errors import UnknownWordError
from sgspark.model.training_summary import Status
from sgspark.progress import Progress, status_text


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_status_gives_speed_time_left_and_loss():
    status = Status("cpu", "numba", 1, 2, done=0.25, seconds=30, loss=2.3456)
    assert status_text(status, 600_000_000) == "5.0M tokens/s, 0:01:30 left, loss 2.346"


def test_a_log_gets_plain_lines_without_repeats(capsys, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    log = Progress()
    with log.stage("Training"):
        for done in (0.25, 0.25, 0.5):
            log.update(done, "loss 2")
    assert capsys.readouterr() == ("", "Training: 25%  loss 2\nTraining: 50%  loss 2\n")


def test_control_characters_are_escaped_in_lines_and_errors(capsys):
    name = "a\x1b[2J\x9b\r\u202e\u00e9\u200c"
    Progress().say(f"Read\n{name}")
    assert capsys.readouterr().err == "Read\na\\x1b[2J\\x9b\\r\\u202e\u00e9\u200c\n"
    assert str(UnknownWordError(f"No\n{name}")) == "No a\\x1b[2J\\x9b\\r\\u202e\u00e9\u200c"


def test_a_terminal_gets_a_bar(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    bar = Progress()
    with bar.stage("Training"):
        bar.update(0.5, "loss 2")
    assert all(part in terminal.getvalue() for part in ("\x1b[", "50%", "loss 2"))
