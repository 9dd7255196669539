"""Files of any format, as Arrow tables of the wanted columns, named by their roles.

Each format of table is a module with two functions. `columns` lists a file's columns, or none if it has no rows to
tell them by. `read` yields a split's rows, and enters in the ledger any that it leaves out.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType

import pyarrow as pa

from sgspark.config import ITEM_TOKENIZER, Config, InputConfig
from sgspark.errors import EmptyInputError, InputError, without_secrets
from sgspark.io.listing import InputFile
from sgspark.readers import columnar, delimited, json_lines
from sgspark.readers.columns import TEXT, ColumnRoles, choose, mixed_kinds, names_given
from sgspark.readers.filetypes import format_of
from sgspark.readers.lines import Split, check_not_empty, read_lines
from sgspark.readers.sniffing import check_contents
from sgspark.text.item_lines import holds_ids
from sgspark.text.ledger import Ledger
from sgspark.text.list_text import holds_lists
from sgspark.text.tokenizer import sample_of

_TABLES: dict[str, ModuleType] = {
    "jsonl": json_lines,
    "csv": delimited,
    "tsv": delimited,
    "parquet": columnar,
    "orc": columnar,
}


def choose_columns(files: Sequence[InputFile], config: Config) -> ColumnRoles | None:
    """What to read of every table, as chosen in the first. None if all the files are plain text."""
    check_not_empty(files)
    names = names_given(config)
    given = [name for name in names.values() if name]
    formats = [(file.location, format_of(file.location, config.input)) for file in files if file.size]
    if not given or any(format != "text" for _, format in formats):
        check_contents(files, config)
    tables = [(file, _TABLES[format]) for file, format in formats if format != "text"]
    for file, reader in tables:
        if found := reader.columns(file, config.input, given):
            return choose(found, names, file)
    if tables:
        raise EmptyInputError(f"{tables[0][0]} has no rows that can be read: check the job that wrote it")
    if given:
        raise InputError(
            f"{files[0].location} is plain text by its extension, and has no column {without_secrets(given[0])!r}: "
            "name none, or give --format"
        )
    return None


def choose_tokenizer(files: Sequence[InputFile], config: Config, wanted: ColumnRoles) -> Config:
    """`config` with its tokenizer settled. If none was chosen, the largest file says whether it holds words or ids."""
    if config.run.tokenizer_unset and "corpus" in wanted and wanted["corpus"].kind != "tokens":
        largest = max(files, key=lambda file: file.size)
        tables = read_tables([Split(largest.location)], config.input, wanted, Ledger())
        if first := next(filter(len, tables), None):
            sample = sample_of(first["corpus"].combine_chunks())
            if holds_lists(sample) or holds_ids(sample):
                return config.with_tokenizer(ITEM_TOKENIZER)
    return config.with_tokenizer({})


def read_tables(
    splits: Iterable[Split], config: InputConfig, wanted: ColumnRoles, ledger: Ledger
) -> Iterator[pa.Table]:
    for format, alike in itertools.groupby(splits, lambda split: format_of(split.file, config)):
        if format != "text":
            for split in alike:
                for table in _TABLES[format].read(split, config, wanted, ledger):
                    yield checked(table, split.file, config, ledger)
        elif wanted.keys() == TEXT.keys() and wanted["corpus"].kind != "tokens":
            for lines in read_lines(alike, config.encoding, config.skip_undecodable, ledger):
                yield pa.table({"corpus": lines})
        else:
            raise mixed_kinds(next(alike).file)


def checked(table: pa.Table, name: object, config: InputConfig, ledger: Ledger) -> pa.Table:
    """`table` in plain types, and with valid text: Parquet, ORC and Spark all let any bytes pass for a string."""
    table = table.cast(pa.schema([(field.name, _plain_type(field.type)) for field in table.schema]))
    kept = list(_valid_parts(table, name, config))
    if len(kept) == 1 and len(kept[0]) == len(table):
        return table
    ledger.skip("undecodable", len(table) - sum(map(len, kept)))
    return pa.concat_tables([table[:0], *kept])


def _plain_type(type: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(type):
        return _plain_type(type.value_type)
    if pa.types.is_nested(type):
        return pa.large_list(_plain_type(type.value_type))
    return pa.large_string() if type == pa.string_view() else type


def _valid_parts(table: pa.Table, name: object, config: InputConfig) -> Iterator[pa.Table]:
    """Halving finds a few bad rows among many in little time."""
    try:
        for column in table.columns:
            for chunk in column.chunks:
                (chunk.flatten() if pa.types.is_nested(chunk.type) else chunk).validate(full=True)
    except pa.ArrowInvalid:
        if not config.skip_undecodable:
            raise InputError(
                f"{name} holds bytes that are not UTF-8: make it again from its source, read with the right encoding, "
                "or drop such rows with --skip-undecodable"
            ) from None
        if half := len(table) // 2:
            yield from _valid_parts(table[:half], name, config)
            yield from _valid_parts(table[half:], name, config)
    else:
        yield table
