import pytest

from sgspark.config import RunConfig
from sgspark.engines import selection

MB, GB = 1 << 20, 1 << 30


@pytest.mark.parametrize(
    ("cores", "memory", "limit"),
    [(1, 64 * GB, GB), (2, 4 * GB, 256 * MB), (4, 64 * GB, 512 * MB), (64, GB << 9, 128 * MB)],
)
def test_threads_prepare_less_text_with_less_memory_or_more_cores(monkeypatch, cores, memory, limit):
    monkeypatch.setattr(selection, "usable_cores", lambda: cores)
    monkeypatch.setattr(selection, "host_bytes", lambda: memory)
    monkeypatch.setattr(selection, "_spark_was_asked_for", lambda config: False)  # other tests leave a session
    assert selection._runs_without_spark(RunConfig(), limit)
    assert not selection._runs_without_spark(RunConfig(), limit + 1)
