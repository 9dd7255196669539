"""Tables of Spark's catalog."""

from typing import Any

from pyspark.errors import AnalysisException, ParseException

from sgspark.errors import InputError


def open_table(session: Any, name: str) -> Any:
    try:
        table = session.table(name)  # Spark parses it as a name, and never as a query
        _ = table.schema  # a Connect session looks the name up only now
    except (AnalysisException, ParseException) as error:
        first_sentence = str(error).strip().partition("\n")[0].partition(". ")[0]
        raise InputError(
            f"cannot open the table {name} ({first_sentence}): check its name, and Spark's catalog settings"
        ) from None
    return table
