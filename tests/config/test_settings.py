import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest

from sgspark.config import Config, values
from sgspark.config.retraining import RETRAIN_SETTINGS
from sgspark.config.settings import gather_settings
from sgspark.errors import InputError


def test_text_and_typed_values_give_the_same_config():
    typed = Config().updated({"dim": np.int64(32), "sample": 0, "device": "cpu", "tokenizer.lowercase": False})
    text = Config().updated({"training.dim": "32", "sample": "0", "device": "CPU", "tokenizer.lowercase": "False"})
    assert typed == text
    assert (text.training.dim, text.sampling.sample, text.tokenizer.lowercase) == (32, 0.0, False)


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("sample", ".05", 0.05),
        ("sample", np.float32(0.5), 0.5),
        ("sample", 1, 1.0),
        ("min_count", "1_000", 1000),
        ("seed", np.uint64(2**63 - 1), 2**63 - 1),
        ("baskets", np.True_, True),
        ("column", np.str_("text"), "text"),
        ("work_dir", Path("work"), "work"),
    ],
)
def test_values_become_pythons_own_types(name, given, expected):
    (value,) = gather_settings({name: given}).values()
    assert (value, type(value)) == (expected, type(expected))


def test_every_default_is_valid_and_every_number_has_limits():
    for setting in RETRAIN_SETTINGS:
        assert setting.parse(setting.default) == setting.default
        assert bool(setting.limits) == (setting.value_type in (int, float)), setting.name


def test_the_schema_needs_no_msgspec():
    script = "import sys; sys.modules['msgspec'] = None; from sgspark.config import Config; Config().portable()"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("settings", "split", "lowercase", "input_may_choose"),
    [
        ({}, "words", True, True),
        ({"lowercase": False}, "words", False, True),
        ({"lowercase": True}, "words", True, False),
        ({"split": "words"}, "words", True, False),
        ({"baskets": True}, "items", False, False),
        ({"baskets": True, "lowercase": True}, "items", True, False),
        ({"baskets": True, "pattern": "[a-z]+"}, "words", True, False),
    ],
)
def test_who_chooses_the_tokenizer(settings, split, lowercase, input_may_choose):
    config = Config().updated({"dim": 8}).updated(settings)
    assert (config.tokenizer.split, config.tokenizer.lowercase) == (split, lowercase)
    assert config.run.tokenizer_unset == input_may_choose


def test_a_chosen_tokenizer_stays_even_if_it_equals_the_default():
    config = Config().with_tokenizer({}).portable().updated({"baskets": True})
    assert (config.tokenizer, config.run.tokenizer_unset) == (Config().tokenizer, False)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("dim", 0, "--dim .* from 1 to 4096"),
        ("dim", 1.5, "whole number"),
        ("dim", True, "whole number"),
        ("dim", None, "whole number"),
        ("dim", 8.0, "whole number"),
        ("dim", "1e2", "whole number"),
        ("seed", 2**63, "whole number"),
        ("sample", True, "a number"),
        pytest.param("sample", 10**400, "a number", id="too large for a float"),
        ("baskets", 1, "true or false"),
        ("column", 3, "must be text"),
        ("pattern", "", "a regular expression"),
        ("learning_rate", "nan", "--learning-rate"),
        ("sample", -1, "--sample"),
        ("device", "tpu", "auto or cpu or cuda"),
        ("encoding", "klingon", "name of an encoding"),
        ("encoding", "base64", "name of an encoding"),
        ("tokenizer.lowercase", "maybe", "true or false"),
        ("gap", 30, "such as 90s"),
        ("gap", "5ms", "such as 90s"),
        ("pattern", "(", "not a regular expression"),
        ("stop_words", "gone.txt", "cannot read the word list"),
        ("tokenizer", "gone:split", "cannot load the function"),
        ("tokenizer", "split", "module:name"),
        ("tokenizer.function", "os:abort", "unknown setting"),
        ("input.separator", "||", "a character"),
        ("time_format", "dd/mm/yyyy", "a pattern such as"),
        ("averaging.rulle", "mean", "unknown setting .*did you mean averaging.rule"),
    ],
)
def test_bad_settings_are_named(name, value, message):
    with pytest.raises(InputError, match=message):
        Config().updated({name: value})


def test_later_layers_win_whichever_name_they_use(tmp_path):
    file = tmp_path / "run.toml"
    file.write_bytes(b"\xef\xbb\xbfwindow = 3\r\n[training]\r\ndim = 8\r\n[vocabulary]\r\nmin-count = 2\r\n")
    assert gather_settings(file, {"dim": 16}) == {"sampling.window": 3, "training.dim": 16, "vocabulary.min_count": 2}


@pytest.mark.parametrize("content", [None, "dim = ", "[training]\ndimension = 3"])
def test_a_bad_settings_file_is_an_input_error(tmp_path, content):
    if content:
        (tmp_path / "run.toml").write_text(content)
    with pytest.raises(InputError, match=r"run\.toml|training\.dimension"):
        gather_settings(tmp_path / "run.toml")


@pytest.mark.parametrize("gap", ["90m", "1.5 Hours", "90 mins", "5400s", timedelta(minutes=90)])
def test_gaps(gap):
    assert values.seconds(Config().updated(gather_settings({"gap": gap})).events.gap) == 5400


def test_stop_words_are_stored_as_words_and_not_as_a_path(tmp_path):
    (tmp_path / "stop.txt").write_bytes(b"\xef\xbb\xbf# Common words\r\nthe\r\n\r\nof, #rt\r\n")
    for source in (tmp_path / "stop.txt", {"the", "of", "#rt"}):
        assert Config().updated(gather_settings({"stop_words": source})).tokenizer.stop_words == ("#rt", "of", "the")


def test_only_the_name_of_a_users_function_is_stored(tmp_path):
    (tmp_path / "mine.py").write_text("BAR = '|'\ndef split(text):\n    return text.split(BAR)\n")
    for name, tokens in ((f"{tmp_path}/mine.py:split", ["a", "b c"]), ("shlex:split", ["a|b", "c"])):
        config = Config().updated({"tokenizer": name})
        assert config.run.tokenizer("a|b c") == tokens
        assert (config.portable().run.tokenizer, config.portable().tokenizer.function) == (None, "split")


def test_addresses_are_not_stored():
    config = Config().updated({"work_dir": "s3://key:secret@bucket/work", "dim": 7})
    assert config.portable() == Config().updated({"dim": 7})


def test_the_settings_page_lists_every_setting_as_it_is():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    for s in RETRAIN_SETTINGS:
        flag, default = f"`--{s.flag}`" if s.flag else "", "" if s.default is None else str(s.default).lower()
        assert f"| `{s.name}` | {flag} | {default} | {s.allowed} | {s.help} |" in page


def test_the_example_settings_file_is_valid():
    assert gather_settings(Path(__file__).parents[2] / "conf/small-corpus.toml")["sampling.negatives"] == 10


@pytest.mark.parametrize("url", ["s3://key:SE/C@RET@bucket/a.py", "https://host/a.py?signature=SECRET"])
def test_no_message_echoes_a_secret(url):
    names = ("stop_words", "dim", "device", "gap", "encoding", "input.separator", "tokenizer")
    layers = [url, Path(url), {url: 1}, {"pattern": f"({url}"}, {"tokenizer": f"{url}:split"}, {"dim": [url]}]
    for layer in [*layers, *({name: url} for name in names)]:
        with pytest.raises(InputError, match=r"\*\*\*") as refusal:
            gather_settings(layer)
        assert "SE" not in str(refusal.value)
        assert "RET" not in str(refusal.value)


@pytest.mark.parametrize("name", ["stop_words", "config"])
def test_a_settings_file_is_read_once_so_it_may_be_a_pipe(name):
    reading, writing = os.pipe()
    os.write(writing, b"the" if name == "stop_words" else b"stop_words = ['the']")
    os.close(writing)
    path = f"/dev/fd/{reading}"
    settings = gather_settings({name: path} if name == "stop_words" else path)
    os.close(reading)
    assert Config().updated(gather_settings(settings)).tokenizer.stop_words == ("the",)
