"""Laying a table of attributes beside a model's rows, and giving rows to the items that it lacks."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import PartsConfig
from sgspark.errors import InputError
from sgspark.option_names import option
from sgspark.readers.attributes import Attributes, read_attributes
from sgspark.text.features import attribute_features

if TYPE_CHECKING:
    from sgspark.model.embeddings import Embeddings


def spelled_as(attributes: Attributes, lowercase: bool) -> Attributes:
    """With its ids in lower case, if the corpus's were put so."""
    if not lowercase:
        return attributes
    items = pc.utf8_lower(attributes.items)
    return attributes._replace(items=items).take(pc.index_in(pc.unique(items), items).to_numpy())


def check_overlap(attributes: Attributes, words: pa.ChunkedArray) -> None:
    """Ids that are spelled in two ways, or a wrong column, would give every item a second row that means nothing."""
    shared = pc.sum(pc.is_in(attributes.items, words.cast(pa.large_string()))).as_py()
    if shared < max(2, 0.02 * min(len(attributes.items), len(words))):
        raise InputError(
            f"only {shared:,} of the attribute table's {len(attributes.items):,} ids, such as "
            f"{attributes.items[0].as_py()!r}, are among the corpus's items, such as {words[0].as_py()!r}: "
            f"spell them alike, or name the table's column of ids with {option('parts.key')}"
        )


def align(model: "Embeddings", attributes: Attributes) -> tuple[pa.Table, pa.Table]:
    """The model's vocabulary with any titles, and then the new items. And the attributes of each of those rows."""
    attributes = spelled_as(attributes, model.card.lowercases)
    words = model.vocabulary["word"].cast(pa.large_string())
    new = attributes.items.filter(pc.invert(pc.is_in(attributes.items, words)))
    words = pa.chunked_array([*words.chunks, new])
    places = pc.index_in(words, attributes.items)
    columns = {"word": words, "count": np.pad(model.counts, (0, len(new)))}
    if attributes.titles:
        columns["title"] = attributes.titles.take(places).fill_null("")
    return pa.table(columns), attributes.values.take(places)


def with_new_items(model: "Embeddings", table: Any) -> "Embeddings":
    parts = model.parts
    if not parts or not parts.record.columns:
        raise InputError(
            f"this model has no vectors for attributes: train it with {option('attributes')}, or extend it"
        )
    title = model.card.settings.parts.title if model.card.settings else None
    attributes = read_attributes(table, PartsConfig(key=parts.record.key, title=title), None)
    vocabulary, values = align(model, attributes)
    # The columns that it lacks are empty, so that the others weigh what they did in the fit.
    empty = pa.nulls(len(values), pa.large_list(pa.large_string()))
    values = pa.table({name: values[name] if name in values.column_names else empty for name in parts.record.columns})
    known, new = parts.known(attribute_features(values[len(model) :])), vocabulary[len(model) :]
    if len(blank := np.flatnonzero(np.diff(known.offsets) == 0)):
        raise InputError(
            f"the model knows no attribute of {len(blank):,} of the new items, such as "
            f"{new['word'][blank[0]].as_py()!r}: give them values in its columns, {', '.join(parts.record.columns)}"
        )
    if "title" not in new.column_names:
        new = new.append_column("title", pa.array([""] * len(new), pa.large_string()))
    vocabulary = pa.concat_tables(
        [model.vocabulary, new.select(model.vocabulary.column_names).cast(model.vocabulary.schema)]
    )
    old = [matrix for matrix in (model.vectors, model.output_vectors) if matrix is not None]
    inputs, *outputs = (np.concatenate([matrix, parts.vectors_of(known, n)]) for n, matrix in enumerate(old))
    card = dataclasses.replace(model.card, words=len(vocabulary))
    return type(model)(vocabulary, inputs, next(iter(outputs), None), card, model.phrases, model.companions, parts)
