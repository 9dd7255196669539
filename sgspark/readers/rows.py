"""From a reader's tables to blocks of tokens, with every row accounted for."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import MAX_BASKET_ITEMS, Config
from sgspark.errors import InputError
from sgspark.option_names import option
from sgspark.readers import lines
from sgspark.text.accounts import Accounts
from sgspark.text.item_lines import holds_ids
from sgspark.text.list_text import holds_lists, parse_lists
from sgspark.text.tokenizer import Tokens, call_tokenizer, drop_stop_words, ready_tokens, sample_of, tokenize

TABLE_OVERHEAD_BYTES = 1024  # added to each table's size, so that a block does not join countless tiny ones


class Rows(NamedTuple):
    table: pa.Table | None  # None if there is only the accounts to hand on
    accounts: Accounts


def in_blocks(tables: Iterable[pa.Table], accounts: Accounts) -> Iterator[Rows]:
    """The rows in tables of about `BLOCK_BYTES`, each with what the reader has entered in `accounts` since the last."""
    for _, same_schema in itertools.groupby(filter(len, tables), lambda table: table.schema):
        pieces = itertools.chain.from_iterable(map(_halved_to_size, same_schema))
        for batch in lines.block_sized_batches(pieces, lambda table: table.nbytes + TABLE_OVERHEAD_BYTES):
            accounts.rows += sum(map(len, batch))
            yield Rows(pa.concat_tables(batch).combine_chunks(), accounts.take())
    if accounts != Accounts():
        yield Rows(None, accounts.take())


def _halved_to_size(table: pa.Table) -> Iterator[pa.Table]:
    if table.nbytes > 2 * lines.BLOCK_BYTES and (half := len(table) // 2):
        yield from _halved_to_size(table[:half])
        yield from _halved_to_size(table[half:])
    elif table.nbytes > lines.RECORD_BYTES:
        raise lines.record_too_long("the input")
    else:
        yield table


def to_tokens(rows: Rows, config: Config) -> Iterator[Tokens]:
    """Text is tokenized, a row to a sentence. An array is taken as ready tokens, and so is a list written as text."""
    table, accounts = rows
    column = pa.array([], pa.string()) if table is None else table.column(0).chunk(0)
    if not (pa.types.is_nested(column.type) or config.tokenizer.pattern or config.run.tokenizer):
        column = _parse_if_lists(column, config, accounts)
    is_arrays = pa.types.is_nested(column.type)
    for part in [column] if is_arrays else _cut_long_rows(column, accounts):
        if is_arrays:
            block = exact_tokens(part, config, accounts)
        elif config.run.tokenizer:
            block = exact_tokens(call_tokenizer(part, config.run.tokenizer), config, accounts)
        else:
            block = tokenize(part, config.tokenizer, accounts)
        lengths = pc.list_value_length(part) if is_arrays else pc.binary_length(part)
        nonempty = pc.sum(lengths.cast(pa.bool_()), min_count=0).as_py()
        accounts.dropped_rows["empty"] += len(part) - nonempty
        accounts.dropped_rows["no_tokens"] += nonempty - block.sentences
        check_limits(block, config)
        yield block._replace(accounts=accounts.take())


def exact_tokens(sentences: pa.Array, config: Config, accounts: Accounts) -> Tokens:
    """Arrays of tokens as they are, less the stop words."""
    return drop_stop_words(ready_tokens(sentences, accounts), config.tokenizer.stop_words, accounts)


def check_limits(block: Tokens, config: Config) -> None:
    longest_token = pc.max(pc.binary_length(block.words)).as_py() or 0
    if longest_token > lines.BLOCK_BYTES:
        raise InputError(f"a token is over {lines.BLOCK_BYTES >> 20} MiB long: check that the right column is read")
    if config.sampling.baskets:
        largest_basket = np.diff(block.offsets).max(initial=0)
        if largest_basket > MAX_BASKET_ITEMS:
            raise InputError(
                f"a basket has {largest_basket:,} items, and the limit is {MAX_BASKET_ITEMS:,}: shorten it "
                f"(for events, with {option('max_per_user')}), or leave out {option('baskets')}"
            )


def _parse_if_lists(strings: pa.Array, config: Config, accounts: Accounts) -> pa.Array:
    """Lists written as text become arrays. Rows of ids are refused if the default tokenizer would cut them up."""
    sample = sample_of(strings)
    if holds_lists(sample):
        lists = parse_lists(strings, config.input.skip_malformed)
        accounts.dropped_rows["malformed"] += len(strings) - len(lists)
        return lists
    if config.run.tokenizer_unset and holds_ids(sample):
        raise InputError(
            f"the rows hold ids, as in {sample[0]!r:.60}: give {option('split', 'items')} and "
            f"{option('lowercase', False)} to keep them whole, or {option('split', 'words')} to cut them into words"
        )
    return strings


def _cut_long_rows(strings: pa.Array, accounts: Accounts) -> Iterator[pa.Array]:
    """Tokenizing takes several times its input's memory, so a very long row goes piece by piece."""
    is_long = pc.greater_equal(pc.binary_length(strings), lines.BLOCK_BYTES).fill_null(False)
    if not is_long.true_count:
        yield strings
        return
    yield strings.filter(pc.invert(is_long))
    for row in pc.indices_nonzero(is_long).to_pylist():
        cuts = Accounts()  # apart from `accounts`, which has counted this row once already, and not once a piece
        for piece in lines.cut_at_spaces(strings[row].as_buffer(), cuts):
            accounts.cuts += cuts.take().cuts
            yield pa.array([piece], pa.string())
