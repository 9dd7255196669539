from types import SimpleNamespace

import pytest

from sgspark.kernels.occupancy import resident_programs


@pytest.mark.parametrize(
    ("major", "processors", "threads", "kilobytes", "kernel", "expected"),
    [
        pytest.param(9, 132, 2048, 228, (140, 32 << 10, 2), 792, id="H100"),
        pytest.param(8, 108, 2048, 164, (140, 32 << 10, 2), 432, id="A100"),
        pytest.param(8, 58, 1536, 100, (140, 32 << 10, 2), 174, id="L4"),
        pytest.param(9, 1, 2048, 228, (255, 0, 2), 4, id="by registers"),
        pytest.param(9, 1, 2048, 228, (16, 0, 8), 8, id="by threads"),
        pytest.param(9, 1, 2048, 228, (16, 0, 1), 32, id="by programs"),
    ],
)
def test_resident_programs(major, processors, threads, kilobytes, kernel, expected):
    gpu = SimpleNamespace(
        major=major,
        multi_processor_count=processors,
        max_threads_per_multi_processor=threads,
        shared_memory_per_multiprocessor=kilobytes << 10,
    )
    assert resident_programs(gpu, *kernel) == expected
