"""The commands that manage a store: `versions`, `diff`, `rollback`, `promote` and `prune`."""

import argparse
import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any

import sgspark
from sgspark.cli.options import add_json, print_json, print_table
from sgspark.errors import printable
from sgspark.store import KEEP


def add_commands(commands: Any) -> None:
    def add(name: str, command: Callable[[argparse.Namespace], None], summary: str) -> argparse.ArgumentParser:
        parser = commands.add_parser(name, help=summary, description=summary)
        parser.set_defaults(command=command)
        parser.add_argument("store", metavar="STORE", help="a folder made by `sgspark retrain`")
        return parser

    versions = add("versions", _versions, "list a store's versions, or show one's input and gates")
    versions.add_argument("id", nargs="?", metavar="ID", help="show this version")
    diff = add("diff", _diff, "show the words added, retired and most moved between two versions")
    diff.add_argument(
        "old", nargs="?", metavar="ID", help="alone: this version, from its parent; unset: the current one"
    )
    diff.add_argument("new", nargs="?", metavar="ID", help="from the first version named to this one")
    diff.add_argument("-k", type=int, default=10, help="how many words of each kind to list (default 10)")
    diff.add_argument("--min-count", type=int, default=0, metavar="N", help="list as moved only words seen this often")
    rollback = add("rollback", _rollback, "make an earlier version current")
    rollback.add_argument("id", nargs="?", metavar="ID", help="the version; unset: the current one's parent")
    promote = add("promote", _promote, "make a version current although a gate refused it")
    promote.add_argument("id", metavar="ID", help="the version")
    prune = add("prune", _prune, "delete old versions, refused ones first; never the current one")
    prune.add_argument("--keep", type=int, default=KEEP, metavar="N", help=f"versions to leave (default {KEEP})")
    prune.add_argument("--dry-run", action="store_true", help="only list those that would go")
    for parser in (versions, diff):
        add_json(parser)


def _versions(options: argparse.Namespace) -> None:
    from sgspark.io.manifest import as_document

    store = sgspark.Store(options.store)
    if options.id is not None:
        record = store.record(options.id)
        if options.json:
            return print_json(as_document(record))
        _print_escaped([("parent", record.parent or "-"), *(("input", item.path) for item in record.inputs)])
        return _print_escaped([(c.gate, "passed" if c.passed else "FAILED", c.finding) for c in record.checks])
    versions = store.versions()
    if options.json:
        return print_json(versions)
    table = [("id", "status", "kind", "parent", "created", "tokens", "words", "")]
    for v in versions:
        status = f"{v['status']}, pruned" if v["pruned"] else v["status"]
        refusal = f"refused by {v['refusal']}" if v["refusal"] else ""
        sizes = f"{v['tokens']:,}", f"{v['words']:,}"
        table.append((v["id"], status, v["kind"], v["parent"] or "-", v["created"], *sizes, refusal))
    _print_escaped(table)


def _print_escaped(rows: Sequence[Sequence[str]]) -> None:
    """Paths, findings and ids come from files, and may hold a terminal's control codes."""
    print_table([[printable(cell) if cell else "" for cell in row] for row in rows])


def _diff(options: argparse.Namespace) -> None:
    old, new = (None, options.old) if options.new is None else (options.old, options.new)
    found = sgspark.Store(options.store).diff(old, new, options.k, options.min_count)
    if options.json:
        return print_json(dataclasses.asdict(found) | {"moved": [{"word": w, "cosine": c} for w, c in found.moved]})

    def some(words: list[str]) -> str:
        if not words:
            return "0"
        more = " ..." if len(words) > options.k else ""
        return f"{len(words):,}: {' '.join(map(printable, words[: options.k]))}{more}"

    def figure(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}"

    print_table(
        [
            ("added", some(found.added)),
            ("retired", some(found.retired)),
            ("shared", f"{found.shared:,}"),
            ("mean cosine", figure(found.mean_cosine)),
            ("neighbour overlap", figure(found.overlap)),
            *(("" if i else "most moved", f"{c:.3f}  {printable(word)}") for i, (word, c) in enumerate(found.moved)),
        ]
    )


def _rollback(options: argparse.Namespace) -> None:
    _move(options, lambda store: store.rollback(options.id))


def _promote(options: argparse.Namespace) -> None:
    _move(options, lambda store: store.promote(options.id))


def _move(options: argparse.Namespace, move: Callable[["sgspark.Store"], str]) -> None:
    store = sgspark.Store(options.store)
    used = {v["id"] for v in store.versions() if v["status"] in ("current", "accepted")}
    print(f"{move(store)!r} is now the current version of {printable(str(store.folder))}", file=sys.stderr)
    if left := [v["id"] for v in store.versions() if v["id"] in used and v["status"] == "rolled back"]:
        print(f"It lacks the data of {', '.join(map(repr, left))}", file=sys.stderr)
    if removed := store.removed():
        model = sgspark.load(store.folder)
        if held := sum(word in model for word in removed):
            print(f"It holds {held:,} of the removed words, until the next run drops them", file=sys.stderr)


def _prune(options: argparse.Namespace) -> None:
    for id in (ids := sgspark.Store(options.store).prune(options.keep, options.dry_run)):
        print(printable(id))
    verb, noun = "Would prune" if options.dry_run else "Pruned", "version" if len(ids) == 1 else "versions"
    print(f"{verb} {len(ids)} {noun}", file=sys.stderr)
