"""A warm start knows its user's tokenizer by more than its name."""

import dataclasses
import functools
import re
import shlex

import pyarrow as pa
import pytest

import sgspark
from sgspark.config import Config, TokenizerConfig, values
from sgspark.model.files import locate
from sgspark.store import inheritance
from sgspark.store.record import StoredVersion
from sgspark.store.tokenizer_hashes import behaviour_hash, code_hash

SOURCE = """
SKIP = {"zyx", "wvu"}
CACHE = {}

def clean(word):
    CACHE[word] = word.lower()
    return CACHE[word]

def split(text, most=1000):
    return [clean(word) for word in text.split() if word not in SKIP][:most]
"""


@pytest.fixture
def named(tmp_path):
    def write(name, source):
        (tmp_path / name).write_text(source)
        return f"{tmp_path / name}:split"

    return write


@pytest.mark.parametrize(
    ("old", "new"), [("zyx", "qpo"), ("1000", "2000"), (".lower()", ".lower().removesuffix('qq')"), ("not in", "in")]
)
def test_a_change_that_no_probe_meets_is_seen_in_the_code(named, old, new):
    first, second = (values.function(named(*file)) for file in (("a.py", SOURCE), ("b.py", SOURCE.replace(old, new))))
    assert code_hash(first) != code_hash(second)


def test_the_hashes_are_the_same_in_any_file_layout_or_python(named):
    moved = "import os\n" + SOURCE.replace("1000):", "1_000) -> list:\n    'Words.'\n    # A comment\n")
    for function in (values.function(named("a.py", SOURCE)), values.function(named("b.py", moved))):
        assert (behaviour_hash(function), code_hash(function)) == ("17a48e5754e114f7", "d823fe711f0e96b9")


def test_a_function_with_no_source_of_the_users_is_known_by_its_tokens():
    functions = [str.split, shlex.split, re.compile(r"\w+").findall, functools.partial(str.split, sep=",")]
    assert len(set(map(behaviour_hash, functions))) == len(functions)
    assert code_hash(shlex.split) is None


def test_another_function_of_the_same_name_is_refused_and_a_moved_one_is_not(fresh, named):
    fresh.run("1", tokenizer=named("a.py", SOURCE))
    before = fresh.contents()
    for change, difference in (("lower().removesuffix('s')", "other tokens"), ("lower().rstrip('~')", "other code")):
        with pytest.raises(sgspark.InputError, match=f"--tokenizer split .*{difference}.*--from-scratch"):
            fresh.run("2", tokenizer=named("b.py", SOURCE.replace("lower()", change)))
    assert fresh.contents() == before
    fresh.run("2", tokenizer=named("c.py", SOURCE))
    assert fresh.statuses()["2"] == "current"


def as_format_2(nights, tokenizer):
    parent = StoredVersion.at(locate(nights.path))
    parent.model.card = dataclasses.replace(parent.model.card, settings=Config(tokenizer=tokenizer))
    return parent


def test_a_store_that_recorded_only_the_name_goes_on(nights):
    parent = as_format_2(nights, TokenizerConfig(function="str.split"))
    config, _ = inheritance.inherited(parent, {"run.tokenizer": str.split})
    inheritance.check_warm(parent, config)
    assert config.tokenizer.function_behaviour == behaviour_hash(str.split)


def test_a_store_whose_words_have_spaces_around_them_keeps_its_spelling_until_it_is_rebuilt(nights):
    parent, settings = as_format_2(nights, TokenizerConfig(pattern="[^,]+")), {"tokenizer.pattern": "[^,]+"}
    assert inheritance.inherited(parent, settings)[0].tokenizer.trim
    parent.model.vocabulary = pa.table({"word": ["milk", " milk"]})
    assert not inheritance.inherited(parent, settings)[0].tokenizer.trim
    assert inheritance.inherited(parent, settings, is_warm=False)[0].tokenizer.trim
