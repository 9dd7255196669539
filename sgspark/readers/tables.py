"""Files of any format, as Arrow tables of the chosen columns, named by their roles.

Each format of table is a module with two functions. `columns` lists a file's columns, or none if it has no rows to
tell them by. `read` yields a split's rows, and enters in the accounts any that it leaves out.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from types import ModuleType

import pyarrow as pa

from sgspark.config import Config, InputConfig
from sgspark.errors import EmptyInputError, InputError, without_secrets
from sgspark.io.listing import InputFile
from sgspark.option_names import option
from sgspark.readers import columnar, delimited, edge_lines, json_lines
from sgspark.readers.columns import ColumnRoles, CorpusKind, choose, column_names_by_role, corpus_kind, mixed_kinds
from sgspark.readers.filetypes import format_of
from sgspark.readers.lines import Split, check_not_empty, read_lines
from sgspark.readers.sniffing import check_contents
from sgspark.text.accounts import Accounts

FORMAT_MODULES: dict[str, ModuleType] = {
    "jsonl": json_lines,
    "csv": delimited,
    "tsv": delimited,
    "parquet": columnar,
    "orc": columnar,
}
EDGE_MODULES = FORMAT_MODULES | {"text": edge_lines}  # plain text is a table only as a list of edges


def choose_columns(files: Sequence[InputFile], config: Config) -> ColumnRoles | None:
    """The columns to read, chosen in the first table that has rows. None if all the files are plain text."""
    check_not_empty(files)
    names = column_names_by_role(config)
    given = [name for name in names.values() if name]
    formats = [(file.location, format_of(file.location, config.input)) for file in files if file.size]
    if not given or any(format != "text" for _, format in formats):
        check_contents(files, config)
    modules = EDGE_MODULES if config.is_graph else FORMAT_MODULES
    tables = [(file, modules[format]) for file, format in formats if format in modules]
    for file, module in tables:
        if found := module.columns(file, config.input, given):
            return choose(found, names, file)
    if tables:
        raise EmptyInputError(f"{tables[0][0]} has no rows that can be read: check the job that wrote it")
    if given:
        raise InputError(
            f"{files[0].location} is plain text by its extension, and has no column {without_secrets(given[0])!r}: "
            f"name no column, or give {option('format')}"
        )
    return None


def read_tables(
    splits: Iterable[Split], config: InputConfig, roles: ColumnRoles, accounts: Accounts
) -> Iterator[pa.Table]:
    modules = EDGE_MODULES if corpus_kind(roles) is CorpusKind.EDGES else FORMAT_MODULES
    for format, same_format in itertools.groupby(splits, lambda split: format_of(split.file, config)):
        if format in modules:
            for split in same_format:
                for table in modules[format].read(split, config, roles, accounts):
                    yield validated(table, split.file, config, accounts)
        elif corpus_kind(roles) is CorpusKind.TEXT:
            for lines in read_lines(same_format, config.encoding, config.skip_undecodable, accounts):
                yield pa.table({"corpus": lines})
        else:
            raise mixed_kinds(next(same_format).file)


def validated(table: pa.Table, name: object, config: InputConfig, accounts: Accounts) -> pa.Table:
    """`table` in standard types, and with valid UTF-8, which Parquet, ORC and Spark do not guarantee."""
    table = table.cast(pa.schema([(field.name, _standard_type(field.type)) for field in table.schema]))
    kept = list(_valid_parts(table, name, config))
    if len(kept) == 1 and len(kept[0]) == len(table):
        return table
    accounts.skip("undecodable", len(table) - sum(map(len, kept)))
    return pa.concat_tables([table[:0], *kept])


def _standard_type(type: pa.DataType) -> pa.DataType:
    """No dictionaries or string views, and one type of list."""
    if pa.types.is_dictionary(type):
        return _standard_type(type.value_type)
    if pa.types.is_nested(type):
        return pa.large_list(_standard_type(type.value_type))
    return pa.large_string() if type == pa.string_view() else type


def _valid_parts(table: pa.Table, name: object, config: InputConfig) -> Iterator[pa.Table]:
    """Slices of `table` that leave out its invalid rows, which are found by bisection."""
    try:
        for column in table.columns:
            for chunk in column.chunks:
                values = chunk.flatten() if pa.types.is_nested(chunk.type) else chunk
                values.validate(full=True)
    except pa.ArrowInvalid:
        if not config.skip_undecodable:
            raise InputError(
                f"{name} holds bytes that are not UTF-8: make it again from its source, read with the right encoding, "
                f"or drop such rows with {option('skip_undecodable', True)}"
            ) from None
        if half := len(table) // 2:
            yield from _valid_parts(table[:half], name, config)
            yield from _valid_parts(table[half:], name, config)
    else:
        yield table
