"""One line out of the stack traces that Spark wraps around a failure."""

import re

_EXCEPTION = re.compile(r"^(?:Caused by: |: |Exception in thread \S+ )?[\w.$]*(?:Error|Exception): (.+)$", re.MULTILINE)


def root_cause(error: object) -> str:
    """The message of the last exception named, which is the innermost."""
    text = str(error).strip()
    messages = [message for message in _EXCEPTION.findall(text) if not message.startswith("Traceback")]
    return (messages[-1] if messages else text.partition("\n")[0]).strip()[:500]
