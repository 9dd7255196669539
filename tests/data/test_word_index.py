import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from sgspark.data.word_index import WordIndex

WORDS = st.lists(st.text("abé", max_size=4))


@given(WORDS, WORDS)
def test_a_word_is_found_at_its_first_place(words, asked):
    column = pa.chunked_array([["left out", *words[:2]], words[2:]], pa.string())[1:]
    found = WordIndex.of(column).find(pa.array(["left out", *asked], pa.string())[1:])
    assert found.tolist() == [words.index(word) if word in words else -1 for word in asked]
