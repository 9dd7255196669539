"""Publishing a table whose parts the tasks have written."""

import itertools
from collections.abc import Sequence

import pyarrow.parquet as pq

from sgspark.io.location import Location


def part_name(number: int) -> str:
    return f"part-{number:05}.parquet"


def bring_parts(numbers: Sequence[int], folder: Location, draft: Location) -> int:
    """Off local disk the parts become one file, the most that an object store can show to any reader in one step.

    Returns the number of files.
    """
    if draft.is_local:
        for place, number in enumerate(numbers):
            (folder / part_name(number)).bring_to(draft / part_name(place))
        return len(numbers)
    parts = (pq.ParquetFile((folder / part_name(number)).read()).read() for number in numbers)
    first = next(parts)
    with (draft / part_name(0)).writing() as stream, pq.ParquetWriter(stream, first.schema) as writer:
        for part in itertools.chain([first], parts):
            writer.write_table(part)
    return 1
