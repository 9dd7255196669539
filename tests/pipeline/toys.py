"""Corpora of a few words, and the settings that suit them."""

from pathlib import Path

EVERY_TOKEN = {"min_count": 1, "sample": 0}
ONE_EPOCH = EVERY_TOKEN | {"epochs": 1}  # so that the shards hold each pair once
LEARNS_FROM_LITTLE = EVERY_TOKEN | {"epochs": 30, "learning_rate": 0.25, "shards": "tokens"}
LOCAL = {"run.engine": "local"}


def write(content, name="corpus.txt"):
    Path(name).write_text(content)
    return name
