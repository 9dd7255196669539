"""From a reader's tables to blocks of tokens, with every row accounted for."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import MOST_IN_BASKET, Config
from sgspark.errors import InputError
from sgspark.readers import lines as text
from sgspark.text.item_lines import holds_ids
from sgspark.text.ledger import Ledger
from sgspark.text.list_text import holds_lists, parse_lists
from sgspark.text.tokenizer import Tokens, call_tokenizer, ready_tokens, sample_of, tokenize, without


class Rows(NamedTuple):
    table: pa.Table | None  # None if there is only the ledger to hand on
    ledger: Ledger


def in_blocks(tables: Iterable[pa.Table], ledger: Ledger) -> Iterator[Rows]:
    """The rows in tables of about `BLOCK_BYTES`, each with what the reader has entered in `ledger` since the last."""
    for _, alike in itertools.groupby(filter(len, tables), lambda table: table.schema):
        held, size = [], 0
        for table in itertools.chain.from_iterable(map(_divided, alike)):
            held.append(table)
            if (size := size + table.nbytes + 1024) > text.BLOCK_BYTES // 2:
                yield _counted(held, ledger)
                held, size = [], 0
        if held:
            yield _counted(held, ledger)
    if ledger != Ledger():
        yield Rows(None, ledger.take())


def _divided(table: pa.Table) -> Iterator[pa.Table]:
    if table.nbytes > 2 * text.BLOCK_BYTES and (half := len(table) // 2):
        yield from _divided(table[:half])
        yield from _divided(table[half:])
    elif table.nbytes > text.RECORD_BYTES:
        raise text.record_too_long("the input")
    else:
        yield table


def _counted(tables: list[pa.Table], ledger: Ledger) -> Rows:
    ledger.rows += sum(map(len, tables))
    return Rows(pa.concat_tables(tables).combine_chunks(), ledger.take())


def to_tokens(rows: Rows, config: Config) -> Iterator[Tokens]:
    """Text is tokenized, a row to a sentence. An array is taken as ready tokens, and so is a list written as text."""
    table, ledger = rows
    column = pa.array([], pa.string()) if table is None else table.column(0).chunk(0)
    if not (pa.types.is_nested(column.type) or config.tokenizer.pattern or config.run.tokenizer):
        if holds_lists(sample := sample_of(column)):
            lists = parse_lists(column, config.input.skip_malformed)
            ledger.dropped_rows["malformed"] += len(column) - len(lists)
            column = lists
        elif config.run.tokenizer_unset and holds_ids(sample):
            raise InputError(
                f"the rows hold ids, as in {sample[0]!r:.60}: give --split items --no-lowercase to keep them whole, "
                "or --split words to cut them into words"
            )
    for part in [column] if pa.types.is_nested(column.type) else _within_size(column, ledger):
        if pa.types.is_nested(part.type):
            block, length = exact_tokens(part, config, ledger), pc.list_value_length(part)
        elif function := config.run.tokenizer:
            block, length = exact_tokens(call_tokenizer(part, function), config, ledger), pc.binary_length(part)
        else:
            block, length = tokenize(part, config.tokenizer, ledger), pc.binary_length(part)
        filled = pc.sum(length.cast(pa.bool_()), min_count=0).as_py()
        ledger.dropped_rows.update({"empty": len(part) - filled, "no_tokens": filled - block.sentences})
        yield finished(block, config, ledger)


def exact_tokens(sentences: pa.Array, config: Config, ledger: Ledger) -> Tokens:
    return without(ready_tokens(sentences, ledger), config.tokenizer.stop_words, ledger)


def finished(block: Tokens, config: Config, ledger: Ledger) -> Tokens:
    """`block`, within the limits, with all that is in the ledger."""
    if (pc.max(pc.binary_length(block.words)).as_py() or 0) > text.BLOCK_BYTES:
        raise InputError(f"a token is over {text.BLOCK_BYTES >> 20} MiB long: check that the right column is read")
    if config.sampling.baskets and (most := np.diff(block.offsets).max(initial=0)) > MOST_IN_BASKET:
        raise InputError(
            f"a basket has {most:,} items, and the limit is {MOST_IN_BASKET:,}: shorten it (for events, with "
            "--max-per-user), or leave out --baskets"
        )
    return block._replace(ledger=ledger.take())


def _within_size(strings: pa.Array, ledger: Ledger) -> Iterator[pa.Array]:
    """Tokenizing takes several times its input's memory, so a very long row goes piece by piece."""
    is_long = pc.greater_equal(pc.binary_length(strings), text.BLOCK_BYTES).fill_null(False)
    if not is_long.true_count:
        yield strings
        return
    yield strings.filter(pc.invert(is_long))
    for row in pc.indices_nonzero(is_long).to_pylist():
        cuts = Ledger()
        for piece in text.cut_at_spaces(strings[row].as_buffer(), cuts):
            ledger.cuts += cuts.take().cuts
            yield pa.array([piece], pa.string())
