"""Changing a store's catalog, so that no process undoes another's change, however long it stalls.

On local disk a writer holds a `flock`, which never expires, and replaces store.json by a rename.

An object store has no such lock, and pyarrow makes no conditional writes. So a writer adds to a log whose files are
never replaced, by Paxos with the store as its one acceptor:

1. It picks a revision above all that it sees, and writes REVISION.claim.
2. It reads the latest catalog, edits it, and writes the result as REVISION.json.
3. It lists the log. If its own file is the last, the change is committed. If not, it starts again, and leaves out its
   edit if the latest catalog already descends from it.

Every catalog above a committed one descends from it. The listing of step 3 showed no higher claim, so each higher claim
was written after the committed file. Its writer read later still, and found that file or, by induction, a descendant.
A stalled writer can thus only add a file below the committed one, which nobody reads. This takes no clock: only
listings that show every finished write.

After a commit, the files below it are deleted. Listings go in order of name, so one that misses a file for that reason
still meets a higher one. Then the catalog is copied to store.json, for other programs. A copy may land late, so its
writer reads the log again afterwards, and copies until the two agree.
"""

import contextlib
import errno
import os
import random
import time
import uuid
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sgspark.errors import BusyError, SgsparkError
from sgspark.io.folders import CATALOG, check_writable, is_store
from sgspark.io.location import Location
from sgspark.io.locks import locked
from sgspark.io.manifest import write_manifest
from sgspark.model.catalog import LOG, Catalog, latest_catalog, log_files, published_catalog, revision_of

Edit = Callable[[Catalog], Catalog]

LOCK_WAIT_SECONDS = 60  # for the catalog's lock on local disk
ATTEMPTS = 20  # at a commit on an object store
PAUSE_SECONDS = 0.2  # the longest random pause between them grows by this each time
REVISIONS_KEPT = 16  # by these, a writer that was overtaken learns whether its edit was taken up


def commit(store: Location, edit: Edit, make_room: Callable[[Catalog], None] | None = None) -> Catalog:
    """Apply `edit` to the latest catalog, and return one that holds the edit and from which all later ones descend.

    `edit` may refuse with an `SgsparkError`. It may be called more than once, and after a very long stall even on a
    catalog that holds it already. If a local disk is too full for the new catalog, `make_room` is given that catalog
    while nobody else can change the store.
    """
    if store.is_local:
        return _commit_under_lock(store, edit, make_room)
    return _commit_to_log(store, edit)


def finish_interrupted(store: Location) -> None:
    """Bring store.json up to date, if a writer died between the log and that file."""
    if store.is_local:
        return
    files = log_files(store)
    if files and revision_of(files[-1]) > published_catalog(store).revision:
        commit(store, lambda catalog: catalog)


def lock(store: Location, name: str, busy: BusyError) -> contextlib.AbstractContextManager[Callable[[], None]]:
    folder = store / "_locks" / name
    is_writable = store.is_local and all(os.access(p.path, os.W_OK) for p in (store, folder.nearest_existing()))
    if not is_writable:  # the check writes a file, so skip it where possible: `prune` must work on a full disk
        check_writable(folder, "the store's lock", "check the path and its permissions")
    folder.make_folder()
    return locked(folder, store, busy)


def replace_file(file: Location, record: Any) -> None:
    """Write a manifest in one step. On local disk it is flushed first, so a power cut leaves the old or the new."""
    if not file.is_local:
        return write_manifest(file, record)
    draft = file.parent / f"_{file.name}.draft"
    write_manifest(draft, record)
    draft.sync()
    draft.replace(file)
    file.parent.sync()


def _commit_under_lock(store: Location, edit: Edit, make_room: Callable[[Catalog], None] | None) -> Catalog:
    with contextlib.ExitStack() as stack:
        busy = BusyError(f"another command is changing {store}: run again")
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while True:
            try:
                stack.enter_context(lock(store, "catalog", busy))
                break
            except BusyError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)
        before = latest_catalog(store)
        after = edit(before)
        if after == before and is_store(store):
            return before
        after = replace(after, revisions=(_next_revision(store),))  # above any log that a copy of the store has
        try:
            replace_file(store / CATALOG, after)
        except OSError as error:
            if not make_room or error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            make_room(after)
            replace_file(store / CATALOG, after)
        return after


def _commit_to_log(store: Location, edit: Edit) -> Catalog:
    log = store / LOG
    if not log.exists():
        log.make_folder()
    proposed: set[str] = set()  # revisions that hold this edit
    for attempt in range(ATTEMPTS):
        time.sleep(random.SystemRandom().uniform(0, attempt * PAUSE_SECONDS))
        revision = _next_revision(store)
        (log / f"{revision}.claim").write(b"")
        catalog, refusal = latest_catalog(store), None
        if catalog.revision > revision:
            continue
        if proposed.isdisjoint(catalog.revisions):
            try:
                catalog = edit(catalog)
                proposed.add(revision)
            except SgsparkError as error:  # commit all the same, so that nobody takes up an earlier attempt
                refusal = error
        catalog = replace(catalog, revisions=(*catalog.revisions, revision)[-REVISIONS_KEPT:])
        mine = log / f"{revision}.json"
        write_manifest(mine, catalog)
        files = log_files(store)
        if files[-1:] == [mine]:
            _publish(store, catalog)
            for file in files[:-1]:
                with contextlib.suppress(OSError):  # the next commit deletes what is left
                    file.remove()
            if refusal:
                raise refusal
            return catalog
    raise BusyError(f"other commands keep changing {store}: see `sgspark versions {store}` before running again")


def _next_revision(store: Location) -> str:
    highest = max([latest_catalog(store).revision, *map(revision_of, log_files(store))])
    return f"{int(highest.partition('-')[0] or 0) + 1:012}-{uuid.uuid4().hex}"


def _publish(store: Location, catalog: Catalog) -> None:
    try:
        while True:
            write_manifest(store / CATALOG, catalog)
            latest = latest_catalog(store)
            if latest.revision == catalog.revision:
                return
            catalog = latest
    except OSError as error:
        raise SgsparkError(
            f"{store} was changed, and its current version is {catalog.current!r}, but its {CATALOG} may not say so "
            f"({error}): the next `sgspark retrain` or `sgspark prune` updates it"
        ) from None
