"""The commands that manage a store: `versions`, `diff`, `rollback`, `promote` and `prune`."""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any

import sgspark
from sgspark.cli.options import Command, add_command, add_json, print_json, print_table
from sgspark.errors import printable
from sgspark.store import KEEP


def add_commands(commands: Any) -> None:
    versions = _add_store_command(commands, "versions", _versions, "list a store's versions, or show one in detail")
    versions.add_argument("id", nargs="?", metavar="ID", help="show this version's input and gate results")
    add_json(versions)

    diff = _add_store_command(commands, "diff", _diff, "show the words added, retired and most moved between versions")
    diff.add_argument(
        "old", nargs="?", metavar="ID", help="a version to compare with its parent (default: the current one)"
    )
    diff.add_argument("new", nargs="?", metavar="NEWER_ID", help="compare ID with this version instead")
    diff.add_argument("-k", type=int, default=10, help="number of words to list of each kind (default: %(default)s)")
    diff.add_argument(
        "--min-count", type=int, default=0, metavar="N", help="list only moved words seen at least N times"
    )
    add_json(diff)

    rollback = _add_store_command(commands, "rollback", _rollback, "make an earlier version current")
    rollback.add_argument(
        "id", nargs="?", metavar="ID", help="version to go back to (default: the current one's parent)"
    )

    promote = _add_store_command(commands, "promote", _promote, "make a version current although a gate refused it")
    promote.add_argument("id", metavar="ID", help="version to make current")

    prune = _add_store_command(
        commands, "prune", _prune, "delete old versions, refused ones first and never the current one"
    )
    prune.add_argument("--keep", type=int, default=KEEP, metavar="N", help="versions to keep (default: %(default)s)")
    prune.add_argument("--dry-run", action="store_true", help="list what would be deleted, and delete nothing")


def _add_store_command(commands: Any, name: str, command: Command, summary: str) -> argparse.ArgumentParser:
    parser = add_command(commands, name, command, summary)
    parser.add_argument("store", metavar="STORE", help="a folder of model versions, made by `sgspark retrain`")
    return parser


def _versions(options: argparse.Namespace) -> None:
    store = sgspark.Store(options.store)
    if options.id is not None:
        _show_version(store, options.id, as_json=options.json)
    elif options.json:
        print_json(store.versions())
    else:
        header = ("id", "status", "kind", "parent", "created", "tokens", "words", "")
        _print_escaped([header, *map(_version_row, store.versions())])


def _show_version(store: "sgspark.Store", id: str, as_json: bool) -> None:
    from sgspark.io.manifest import as_document

    record = store.record(id)
    if as_json:
        return print_json(as_document(record))
    _print_escaped([("parent", record.parent or "-"), *(("input", item.path) for item in record.inputs)])
    _print_escaped([(check.gate, "passed" if check.passed else "FAILED", check.finding) for check in record.checks])


def _version_row(version: dict[str, Any]) -> tuple[str, ...]:
    return (
        version["id"],
        f"{version['status']}, pruned" if version["pruned"] else version["status"],
        version["kind"],
        version["parent"] or "-",
        version["created"],
        f"{version['tokens']:,}",
        f"{version['words']:,}",
        f"refused by {version['refusal']}" if version["refusal"] else "",
    )


def _print_escaped(rows: Sequence[Sequence[str]]) -> None:
    """Paths, findings and ids come from files, and may hold a terminal's control codes."""
    print_table([[printable(cell) if cell else "" for cell in row] for row in rows])


def _diff(options: argparse.Namespace) -> None:
    old, new = options.old, options.new
    if new is None:  # a lone ID is compared with its parent
        old, new = None, old
    diff = sgspark.Store(options.store).diff(old, new, options.k, options.min_count)
    if options.json:
        moved = [{"word": word, "cosine": cosine} for word, cosine in diff.moved]
        return print_json(dataclasses.asdict(diff) | {"moved": moved})
    rows = [
        ("added", _count_and_examples(diff.added, options.k)),
        ("retired", _count_and_examples(diff.retired, options.k)),
        ("shared", f"{diff.shared:,}"),
        ("mean cosine", _figure(diff.mean_cosine)),
        ("neighbour overlap", _figure(diff.overlap)),
    ]
    for rank, (word, cosine) in enumerate(diff.moved):
        rows.append(("most moved" if rank == 0 else "", f"{cosine:.3f}  {printable(word)}"))
    print_table(rows)


def _count_and_examples(words: list[str], shown: int) -> str:
    if not words:
        return "0"
    examples = " ".join(map(printable, words[:shown]))
    more = " ..." if len(words) > shown else ""
    return f"{len(words):,}: {examples}{more}"


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _rollback(options: argparse.Namespace) -> None:
    _change_current(options, lambda store: store.rollback(options.id))


def _promote(options: argparse.Namespace) -> None:
    _change_current(options, lambda store: store.promote(options.id))


def _change_current(options: argparse.Namespace, change: Callable[["sgspark.Store"], str]) -> None:
    """Call `change`, and warn of data that the new current version lacks and of removed words that it holds."""
    store = sgspark.Store(options.store)
    was_in_use = _ids_with_status(store, "current", "accepted")
    current = change(store)
    print(f"{current!r} is now the current version of {printable(str(store.folder))}", file=sys.stderr)
    if undone := [id for id in _ids_with_status(store, "rolled back") if id in was_in_use]:
        print(f"It lacks the data of {', '.join(map(repr, undone))}", file=sys.stderr)
    if removed := store.removed():
        model = sgspark.load(store.folder)
        if held := sum(word in model for word in removed):
            print(f"It holds {held:,} of the removed words, until the next run drops them", file=sys.stderr)


def _ids_with_status(store: "sgspark.Store", *statuses: str) -> list[str]:
    return [version["id"] for version in store.versions() if version["status"] in statuses]


def _prune(options: argparse.Namespace) -> None:
    ids = sgspark.Store(options.store).prune(options.keep, options.dry_run)
    for id in ids:
        print(printable(id))
    verb = "Would prune" if options.dry_run else "Pruned"
    noun = "version" if len(ids) == 1 else "versions"
    print(f"{verb} {len(ids)} {noun}", file=sys.stderr)
