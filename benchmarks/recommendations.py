"""Recall@20 on a shop's last period beside plain counting, and the time of `recommend` for many users.

    python -m benchmarks.recommendations events.parquet --cut 2011-11-10 --attributes items.parquet --budget 5m \\
        user=order item=item time=time order_by=line direction=forward
    python -m benchmarks.recommendations events.parquet --cut 2011-11-10 --users 1000000 user=order item=item ...

Training and tuning see only the events before the cut. "New" is the recall for items that have none of those.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import sgspark
from benchmarks.measure import measure
from sgspark.evaluate.held_out import read_held_out
from sgspark.evaluate.items import Questions

K, HISTORY = 20, 10


def describe(model: sgspark.Embeddings, later: Path) -> str:
    score = sgspark.evaluate.next_item_recall(model, later, K)
    asked = Questions.of(model, read_held_out(model, later, {}))
    text = f"{score.value:.3f}, beside {score.cells()[3]}"
    if (is_new := asked.items >= len(model.as_trained)).any() and not model.card.settings.sampling.baskets:
        new = asked._replace(weights=asked.weights * is_new / asked.weights[is_new].sum())
        text += f"; new {new.recall_of(model.ranker('predict'), K):.3f}"
    return text


def time_recommend(model: Path, items: pd.Series, users: int, scratch: Path) -> None:
    size = users * HISTORY
    drawn = items.sample(size, replace=True, random_state=0).to_numpy()
    events = pd.DataFrame({"user": np.arange(size) // HISTORY, "time": np.arange(size) + 10**9, "item": drawn})
    events.to_parquet(scratch / "histories.parquet", row_group_size=1 << 18)
    flags = ["--user", "user", "--time", "time", "--item", "item", "-k", K, "-o", scratch / "table"]
    run = measure([sys.executable, "-m", "sgspark", "recommend", model, scratch / "histories.parquet", *flags])
    print(f"recommend, for {users:,} users of {HISTORY} events: {run.seconds:.0f} s, {run.memory['all'] / 1e9:.1f} GB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("settings", nargs="+", metavar="SETTING=VALUE")
    parser.add_argument("--cut", required=True)
    parser.add_argument("--attributes")
    parser.add_argument("--budget", help="also tune, for this long")
    parser.add_argument("--users", type=int, default=0)
    options = parser.parse_intermixed_args()
    settings = dict(item.split("=", 1) for item in options.settings) | {"attributes": options.attributes}
    events = pd.read_parquet(options.events)
    with tempfile.TemporaryDirectory() as folder:
        earlier, later, scratch = Path(folder, "earlier.parquet"), Path(folder, "later.parquet"), Path(folder)
        events[events[settings["time"]] < options.cut].to_parquet(earlier)
        events[events[settings["time"]] >= options.cut].to_parquet(later)
        print("defaults:", describe(sgspark.train(earlier, scratch / "model", config=settings, quiet=True), later))
        if options.budget:
            sgspark.tune(earlier, file := scratch / "best.toml", config=settings, holdout="30d", budget=options.budget)
            print("tuned:", describe(sgspark.train(earlier, config=file, quiet=True), later))
        if options.users:
            time_recommend(scratch / "model", events[settings["item"]], options.users, scratch)


if __name__ == "__main__":
    main()
