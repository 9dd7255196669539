"""Feed a shop's events to a store day by day, and count the nights that its gates refuse.

    python -m benchmarks.shop_nights events.parquet --scratch nights user=order item=item baskets=true
    python -m benchmarks.shop_nights events.parquet --scratch nights user=customer item=item time=time

The events are a Parquet file, and the settings are those of `sgspark.retrain`. Nobody steps in after a refusal. Every
night's gates are written to `gates.jsonl` in the scratch folder, which must be new.
"""

import argparse
import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import sgspark
from sgspark.io.manifest import as_document


def nights_of(events: pa.Table, column: str, first_days: int) -> Iterator[tuple[str, pa.Table]]:
    """Each day that has events. The first night holds the `first_days` together."""
    day_of = events[column].to_numpy().astype("datetime64[D]")
    days = np.unique(day_of)
    yield str(days[first_days - 1]), events.filter(day_of <= days[first_days - 1])
    for day in days[first_days:]:
        yield str(day), events.filter(day_of == day)


def run_night(scratch: Path, day: str, events: pa.Table, settings: dict[str, Any]) -> dict[str, Any]:
    store = sgspark.Store(scratch / "store")
    file = scratch / "night.parquet"
    pq.write_table(events, file)
    try:
        sgspark.retrain(file, scratch / "store", day, config=settings, quiet=True)
    except sgspark.GateError as error:
        print(error, flush=True)
    except sgspark.InputError as error:
        print(day, error, flush=True)
        return {"day": day, "failed": ["input"]}
    checks = store.record(day).checks
    store.prune(2)
    return {
        "day": day,
        "failed": [check.gate for check in checks if not check.passed],
        "measures": store.versions()[-1]["measures"],
        "checks": as_document(checks),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("settings", nargs="+", metavar="SETTING=VALUE")
    parser.add_argument("--scratch", type=Path, required=True, help="the folder for the store and the log")
    parser.add_argument("--day-column", default="time", help="the timestamps that say which day an event is of")
    parser.add_argument("--first-days", type=int, default=1, help="the days that the first version is trained on")
    options = parser.parse_intermixed_args()
    settings = dict(item.split("=", 1) for item in options.settings)
    options.scratch.mkdir(parents=True)
    failures = []
    with (options.scratch / "gates.jsonl").open("w") as log:
        for day, events in nights_of(pq.read_table(options.events), options.day_column, options.first_days):
            night = run_night(options.scratch, day, events, settings)
            print(json.dumps(night), file=log, flush=True)
            failures.append(night["failed"])
    refused = sum(1 for gates in failures if gates)
    by_gate = Counter(gate for gates in failures for gate in gates)
    print(f"{refused} of {len(failures)} nights were refused ({refused / len(failures):.1%}): {dict(by_gate)}")


if __name__ == "__main__":
    main()
