"""What a user who named an unknown word may have meant."""

import pyarrow as pa
import pyarrow.compute as pc

from sgspark.errors import did_you_mean

FREQUENT = 20_000  # this many words are all compared; a rarer one is offered only if it is one typo away
LONGEST = 64  # a longer word gets no suggestion


def suggestion(word: str, words: pa.ChunkedArray) -> str:
    """A clause that offers the nearest spellings among `words`, or nothing."""
    if len(word) > LONGEST:
        return ""
    letters = [f"\\x{{{ord(letter):x}}}" for letter in word.encode(errors="replace").decode()]
    # Any two letters replaced by up to three: that covers one letter added, lost, changed or swapped with the next.
    typos = "|".join("".join([*letters[:i], ".{0,3}", *letters[i + 2 :]]) for i in range(len(letters) - 1))
    near = words.filter(pc.match_substring_regex(words, f"^(?:{typos or ''.join(letters)})$", ignore_case=True))
    return did_you_mean(word, dict.fromkeys(words[:FREQUENT].to_pylist() + near[:FREQUENT].to_pylist()))
