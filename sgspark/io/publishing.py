"""The one way to publish a folder: it appears whole or not at all, and the old result opens until then.

A result is written as a hidden draft. What follows depends on what the output holds:

- Nothing, on local disk: the draft is renamed to the output.
- Nothing, on an object store: the output is its own draft, marked as unfinished until its manifest is there.
- An earlier result: a pointer to the draft commits it in one write, and readers follow that through `current`. The
  files then get their plain names, and the pointer goes. If the writer dies in between, the next one finishes.

Other programs follow no pointer. On local disk they see a complete stand-in while the plain names change.
"""

import contextlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import xxhash

from sgspark.errors import BusyError, InputError
from sgspark.io import local_disk
from sgspark.io.contents import Contents
from sgspark.io.folders import POINTER, PROBE, UNFINISHED, check_not_reserved, is_manifest
from sgspark.io.location import Location
from sgspark.io.partial_files import PARTIAL, remove_abandoned
from sgspark.option_names import option

DRAFT = "_sgspark-draft-"
COPIES_AT_ONCE = 8  # an object store's own copy is slow for one file, and costs this process nothing


def current(folder: Location) -> Location:
    """Where to read the result that was last committed to `folder`."""
    if folder.is_folder() and (folder / POINTER).exists():
        with contextlib.suppress(FileNotFoundError):  # its writer has just finished
            name = (folder / POINTER).read().to_pybytes().decode(errors="replace")
            if re.fullmatch(rf"{DRAFT}[0-9a-f-]+", name) and (folder / name).exists():
                return folder / name
    return folder


@dataclass(frozen=True)
class Output:
    """A result folder. Methods that take a `work` folder need its lock held: that proves its earlier drafts dead."""

    folder: Location
    contents: Contents
    overwrite: bool

    @property
    def is_finished(self) -> bool:
        return is_manifest(current(self.folder) / self.contents.manifest)

    def check_free(self) -> None:
        folder = self.folder
        check_not_reserved(folder)
        if folder.exists() and not folder.is_folder():
            raise InputError(f"the output {folder} is a file: name a new or empty folder")
        if self.is_finished:
            if not self.overwrite:
                raise InputError(f"{folder} already exists: choose another output, or give {option('overwrite', True)}")
        elif self.visible_names() and not (folder / UNFINISHED).exists():
            raise InputError(f"the output {folder} holds files that are not sgspark's: name a new or empty folder")

    @contextlib.contextmanager
    def filling(self, work: Location) -> Iterator[Location]:
        """A folder to write the new result into, its manifest last. Leaving the block publishes it."""
        self.check_free()
        self.recover(work)
        existed = self.folder.exists()
        attempt = f"{_draft_prefix(work)}{uuid.uuid4().hex}"
        try:
            draft = self._new_draft(attempt)
            yield draft
            self._commit(draft, attempt)
        except BaseException:
            with contextlib.suppress(OSError):  # the first error is the one to report
                self._remove_drafts(attempt)
                if _is_marked_by(self.folder, attempt):
                    self._remove_unfinished()
                if not existed and self.folder.is_folder() and not self.folder.entries():
                    self.folder.remove()
            raise

    def publish(self, staged: Location, work: Location) -> None:
        """Publish the files that are finished in `staged`. They stay there too, for a rerun."""
        with self.filling(work) as draft:
            self._copy(self._own_files(staged), staged, draft)

    def recover(self, work: Location) -> None:
        """Finish what a killed writer had committed, and remove what it had not."""
        self._remove_abandoned_files()
        if (draft := current(self.folder)) != self.folder:
            self._move_in(draft)
        self._remove_drafts(_draft_prefix(work))
        if (self.folder / UNFINISHED).exists():
            self._remove_unfinished()

    @property
    def needs_recovery(self) -> bool:
        return any(_is_bookkeeping(entry.base_name) for entry in self.folder.entries())

    def _new_draft(self, attempt: str) -> Location:
        folder = self.folder
        if folder.is_local and not folder.exists():
            draft = folder.parent / attempt
        elif folder.is_local or self.is_finished:
            draft = folder / attempt
        else:
            draft = folder
        draft.make_folder()
        if folder.is_local:
            local_disk.keep_private(draft.path, [(folder / name).path for name in self._own_files(folder)])
        (draft / UNFINISHED).write(attempt.encode())
        return draft

    def _commit(self, draft: Location, attempt: str) -> None:
        folder, names = self.folder, draft.file_names()
        if not _is_marked_by(draft, attempt):  # this run stalled and lost its lease, so files may be missing
            raise BusyError(f"another run took over {folder} while this one was writing it: run again")
        if self.contents.manifest not in names:
            raise FileNotFoundError(f"{draft / self.contents.manifest} was not written")
        for name in names:
            if name.endswith(PARTIAL):  # left by a task that was killed
                (draft / name).remove()
        if draft == folder:
            with contextlib.suppress(OSError):  # its manifest has published it
                (folder / UNFINISHED).remove()
            return
        (draft / UNFINISHED).remove()
        self.check_free()  # again, since the writing may have taken hours
        if not folder.exists() and folder.is_local:
            return draft.replace(folder)
        if draft.parent != folder:
            draft.replace(folder / draft.name)
            draft = folder / draft.name
        if self.is_finished:
            self._prepare_to_replace(draft)
            (folder / POINTER).write(attempt.encode())
        else:
            (folder / UNFINISHED).write(attempt.encode())
        self._move_in(draft)

    def _prepare_to_replace(self, draft: Location) -> None:
        """On local disk, give the new files the old ones' permissions, and flush them to disk."""
        if not self.folder.is_local:
            return
        old = self._own_files(self.folder)
        for name in _finished_files(draft):
            file = self.folder / name
            if file.is_folder() or not file.parent.nearest_existing().is_folder():
                raise InputError(f"something that is not sgspark's is in the way of {file}: move it, and run again")
            (draft / name).sync()
            if old:
                template = self.folder / (name if name in old else old[0])
                local_disk.copy_permissions(template.path, (draft / name).path)

    def _move_in(self, draft: Location) -> None:
        """Give the files of `draft`, which is inside the folder, their plain names."""
        folder, beside = self.folder, self.folder.parent / f"{draft.name}-stand-in"
        if folder.is_local and self._show_stand_in(draft, beside):
            # The real folder, now at `beside`, goes back since it may be a program's working directory or be mounted
            # in a container. If that fails, the stand-in is as good a result.
            with contextlib.suppress(OSError):
                self._replace_files(beside / draft.name, beside)
                local_disk.exchange(folder.path, beside.path)
                for entry in beside.entries():
                    if not os.path.lexists((folder / entry.base_name).path):  # another program made it meanwhile
                        (beside / entry.base_name).replace(folder / entry.base_name)
        else:
            self._replace_files(draft, folder)
        for leftover in (draft, beside) if folder.is_local else (draft,):
            with contextlib.suppress(OSError):  # it is published, and the next writer removes what stays
                leftover.remove()

    def _show_stand_in(self, draft: Location, beside: Location) -> bool:
        """Swap the folder for one of hard links to the new files and the user's. False if the disk cannot."""
        try:
            beside.remove()
            Path(beside.path).mkdir(mode=0o700)
            shutil.copytree(
                self.folder.path,
                beside.path,
                symlinks=True,
                ignore=lambda parent, names: list(filter(_is_bookkeeping, names)) if parent == self.folder.path else [],
                copy_function=os.link,
                dirs_exist_ok=True,
            )
            local_disk.copy_permissions(self.folder.path, beside.path)
            self._replace_files(draft, beside)
            local_disk.exchange(self.folder.path, beside.path)
        except OSError:
            return False
        return True

    def _replace_files(self, draft: Location, folder: Location) -> None:
        """Replace the result in `folder` by the draft's. It can be repeated, since the draft keeps its files."""
        new, old = _finished_files(draft), self._own_files(folder)
        # A missing manifest tells other programs that the files are changing. A single file changes atomically.
        if len({*new, *old} - {self.contents.manifest}) > 1:
            (folder / self.contents.manifest).remove()
        for name in sorted(set(old) - set(new)):
            (folder / name).remove()
        self._remove_empty_folders(folder)
        self._copy(new, draft, folder)
        folder.sync()
        (folder / POINTER).remove()
        (folder / UNFINISHED).remove()

    def _copy(self, names: list[str], source: Location, target: Location) -> None:
        manifest = self.contents.manifest
        for parent in sorted({(target / name).parent.path for name in names} - {target.path}):
            target.at(parent).make_folder()

        def copy(name: str) -> None:
            (source / name).bring_to(target / name)

        data_files = sorted(set(names) - {manifest})
        if source.is_object_store and target.is_object_store:
            with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
                list(pool.map(copy, data_files))
        else:
            for name in data_files:
                copy(name)
        copy(manifest)

    def _remove_drafts(self, prefix: str) -> None:
        """Remove the drafts whose names start with `prefix`, except one that is committed."""
        folder, committed = self.folder, current(self.folder)
        can_list_parent = folder.is_local and os.access(folder.parent.path, os.R_OK)
        for place in (folder, folder.parent) if can_list_parent else (folder,):
            for entry in place.entries():
                if entry.base_name.startswith(prefix) and entry.path != committed.path:
                    place.at(entry.path).remove()

    def _remove_abandoned_files(self) -> None:
        if self.folder.is_local and self.folder.is_folder():
            subfolders = [self.folder / name for name in self._own_folders(self.folder)]
            for folder in (self.folder, *subfolders):
                remove_abandoned(folder.path)

    def _remove_unfinished(self) -> None:
        """Remove the mark of an unfinished first result, and its files too unless they are all there."""
        if not self.is_finished:
            for name in self._own_files(self.folder):
                (self.folder / name).remove()
            self._remove_empty_folders(self.folder)
        (self.folder / UNFINISHED).remove()

    def visible_names(self) -> list[str]:
        names = (entry.base_name for entry in self.folder.entries())
        return [name for name in names if not name.startswith(DRAFT) and not name.endswith((PARTIAL, PROBE))]

    def _own_files(self, folder: Location) -> list[str]:
        return [name for name, is_file in self._own_entries(folder, "") if is_file]

    def _own_folders(self, folder: Location) -> list[str]:
        return [name for name, is_file in self._own_entries(folder, "") if not is_file]

    def _remove_empty_folders(self, folder: Location) -> None:
        for name in self._own_folders(folder):
            place = folder / name
            if not place.entries() and not (place.is_local and Path(place.path).is_symlink()):
                place.remove()

    def _own_entries(self, place: Location, prefix: str) -> Iterator[tuple[str, bool]]:
        """Each name of sgspark's, and whether it is a file. A folder comes after what it holds."""
        for entry in place.entries():
            name = prefix + entry.base_name
            if entry.is_file and self.contents.has_file(name):
                yield name, True
            elif not entry.is_file and self.contents.has_folder(name):
                yield from self._own_entries(place / entry.base_name, f"{name}/")
                yield name, False


def _draft_prefix(work: Location) -> str:
    return f"{DRAFT}{xxhash.xxh3_64_hexdigest(str(work).encode())}-"


def _is_marked_by(folder: Location, attempt: str) -> bool:
    return (folder / UNFINISHED).exists() and (folder / UNFINISHED).read().to_pybytes() == attempt.encode()


def _is_bookkeeping(name: str) -> bool:
    return name in (POINTER, UNFINISHED) or name.startswith(DRAFT)


def _finished_files(draft: Location) -> list[str]:
    return [name for name in draft.file_names() if not name.endswith(PARTIAL)]
