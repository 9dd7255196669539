"""A shop whose orders walk along an aisle: after item `aN-i` comes `aN-(i+1)`. Item 9 of each aisle never sells."""

import numpy as np
import pandas as pd
import pytest

import sgspark

AISLES = ["garden", "kitchen", "toys", "bath", "office", "pets"]
COLUMNS = {"user": "order", "item": "sku", "time": "time", "order_by": "line"}
QUICK = {"dim": 16, "quiet": True, "config": {"run.threads": 1}}


def orders(count=1500, seed=0, first_day="2026-01-01"):
    random, rows = np.random.default_rng(seed), []
    for order in range(count):
        aisle, start = random.integers(len(AISLES)), random.integers(9)
        time = pd.Timestamp(first_day) + pd.Timedelta(minutes=30 * order)
        rows += [(order, 9 + line, f"a{aisle}-{(start + line) % 9}", time) for line in range(4)]
    return pd.DataFrame(rows, columns=["order", "line", "sku", "time"]).sample(frac=1, random_state=0)


def catalogue():
    rows = [(f"a{a}-{i}", f"{aisle.title()} thing no{i}", aisle) for a, aisle in enumerate(AISLES) for i in range(10)]
    return pd.DataFrame(rows, columns=["sku", "title", "aisle"])


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    orders().to_csv(folder / "orders.csv", index=False)
    catalogue().to_csv(folder / "items.csv", index=False)
    settings = COLUMNS | {"direction": "forward", "window": 1, "attributes": folder / "items.csv"}
    sgspark.train(folder / "orders.csv", folder / "model", **settings, **QUICK)
    return folder


@pytest.fixture(scope="session")
def model(shop):
    return sgspark.load(shop / "model")
