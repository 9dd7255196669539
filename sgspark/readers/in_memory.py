"""Tables that the caller holds in Python."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from sgspark.errors import InputError


def as_arrow_table(table: Any) -> pa.Table:
    """Of a pandas, Polars or Spark frame, an Arrow table, a mapping of columns or a list of rows."""
    try:
        if hasattr(table, "toPandas"):
            table = table.toArrow() if hasattr(table, "toArrow") else table.toPandas()
        if hasattr(table, "reset_index"):
            return pa.Table.from_pandas(table.reset_index(drop=not any(table.index.names)), preserve_index=False)
        if isinstance(table, (list, tuple)) and all(isinstance(row, Mapping) for row in table):
            return pa.Table.from_struct_array(pa.array(table))
        return pa.table(table)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(
            f"cannot read the {type(table).__name__} as a table ({error}): give each column values of one type"
        ) from None
