"""The stage after training that fits vectors to subwords or attributes, and `extend`, which does that to any model."""

from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.io.contents import MODEL
from sgspark.io.location import Location
from sgspark.io.outputs import staging
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import save
from sgspark.model.new_items import check_overlap, spelled_as
from sgspark.option_names import option
from sgspark.pipeline.run import Request
from sgspark.progress import Progress
from sgspark.readers.attributes import Attributes, read_attributes

IN_MEMORY = "(a table in memory)"  # what a model records in place of a path


@dataclass(frozen=True)
class PartsSource:
    """What to fit to. It is false if there is nothing."""

    subwords: str | None = None
    attributes: Attributes | None = None

    @classmethod
    def open(cls, config: Config, table: Any = None) -> "PartsSource":
        """Reads any attributes now, so that a fault in them costs no training. `table` stands for their path."""
        parts = config.parts
        if parts.subwords and parts.attributes:
            raise InputError(f"vectors are fitted to {option('subwords')} or to {option('attributes')}: give only one")
        if not parts.attributes:
            if parts.key or parts.columns or parts.title:
                raise InputError(f"the settings of a table of attributes need one: give {option('attributes')}")
            return cls(subwords=parts.subwords)
        if table is None and parts.attributes == IN_MEMORY:
            raise InputError(f"the last version's attributes were a table in memory: give {option('attributes')} again")
        source = parts.attributes if table is None else table
        return cls(attributes=read_attributes(source, parts, config.events.item, config.input.encoding))

    def __bool__(self) -> bool:
        return bool(self.subwords or self.attributes)

    @property
    def checksum(self) -> str | None:
        return self.attributes.checksum if self.attributes else None

    def check_against(self, words: pa.ChunkedArray, lowercase: bool) -> None:
        if self.attributes:
            check_overlap(spelled_as(self.attributes, lowercase), words)

    def without(self, removed: pa.Array) -> "PartsSource":
        if not self.attributes:
            return self
        is_kept = pc.invert(pc.is_in(self.attributes.items, removed))
        return replace(self, attributes=self.attributes.take(pc.indices_nonzero(is_kept).to_numpy()))

    def fit(self, model: Embeddings, folder: Location, progress: Progress) -> None:
        """Write the fitted `model` into `folder`."""
        from sgspark.parts.fitting import fit_attributes, fit_subwords  # they load SciPy

        with progress.stage("Fitting parts"):
            if self.attributes:
                words = fit_attributes(model, self.attributes, folder)
            else:
                assert self.subwords
                words = fit_subwords(model, self.subwords, folder)
        if self.attributes:
            columns = ", ".join(self.attributes.values.column_names)
            new = words - len(model.as_trained)
            progress.say(f"Fitted the vectors to {columns}; {new:,} items have theirs from those alone")


def extend(model: Embeddings, request: Request) -> None:
    """A model that has vectors for attributes keeps its rows as they are, and gains the table's new items."""
    settings, table = request.settings, request.attributes
    if others := [name for name in settings if not name.startswith("parts.") and name != "input.encoding"]:
        raise InputError(f"extend does not train, so it cannot change {others[0]}: leave it out")
    trained = model.card.settings or Config()
    config = replace(trained, parts=Config().parts).updated(settings)
    with staging(request.output, MODEL, request.overwrite) as folder:
        if config.parts.attributes and model.parts and model.parts.record.columns:
            save(model.add_items(config.parts.attributes if table is None else table), folder)
            return
        if not (source := PartsSource.open(config, table)):
            raise InputError(f"there is nothing to extend with: give {option('subwords')} or {option('attributes')}")
        source.check_against(model.vocabulary["word"], model.card.lowercases)
        model = model.as_trained
        model.card = replace(model.card, fingerprint="", settings=model.card.settings and config)
        source.fit(model, folder, request.progress)
