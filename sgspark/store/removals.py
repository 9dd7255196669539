"""removed.json: the words that no new version may hold.

Users edit this file, so it cannot give way to a log. On an object store a stalled run could replace it with an older
list. There each write has a stamp, and the catalog keeps a copy. A file with any other stamp can only add to the copy.
"""

import uuid
from collections.abc import Iterable

from sgspark.io.folders import REMOVED
from sgspark.io.location import Location
from sgspark.io.manifest import read_manifest
from sgspark.model.catalog import Catalog, Removed, latest_catalog
from sgspark.store.changes import replace_file


def read(store: Location, catalog: Catalog) -> list[str]:
    return _merged(_read_file(store), catalog).words


def add(store: Location, catalog: Catalog, words: Iterable[str]) -> Removed | None:
    """Add `words` to the file, and return the copy that the next catalog must keep."""
    found = _read_file(store)
    listed = sorted({*words, *_merged(found, catalog).words})
    if listed != found.words:
        found = Removed(listed, stamp=None if store.is_local else uuid.uuid4().hex)
        replace_file(store / REMOVED, found)
    return found if found.words and not store.is_local else None


def repair(store: Location) -> None:
    """Put back in the file whatever a late write took out."""
    while (found := _read_file(store)) != (merged := _merged(found, latest_catalog(store))):
        replace_file(store / REMOVED, merged)


def _read_file(store: Location) -> Removed:
    file = store / REMOVED
    return read_manifest(file, Removed) if file.exists() else Removed([])


def _merged(found: Removed, catalog: Catalog) -> Removed:
    copy = catalog.removed
    if copy is None or found.stamp in (None, copy.stamp):  # a file with no stamp is the user's
        return found
    return Removed(sorted({*found.words, *copy.words}), copy.stamp or found.stamp)
