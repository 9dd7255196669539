import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import TokenizerConfig
from sgspark.errors import InputError
from sgspark.text.tokenizer import split_words
from tests.corpora import read_corpus

WORDS = [["he", "said", "no", "twice"], ["na", "007"], ["café", "au", "lait"]]
CLEAN = 'id,body\n1,"He said ""no"",\ntwice"\n2,NA 007\n3,café au lait\n'


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **settings):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_corpus(tmp_path / name, **settings)

    return read


SAVED = {
    "clean": CLEAN,
    "Excel": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "semicolons": 'id;body\n1,5;"He said ""no"",\ntwice"\n2,5;NA, 007\n3,5;café, au lait\n',
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "all in quotes": '"id","body"\n"1","He said ""no"",\ntwice"\n"2","NA 007"\n"3","café au lait"\n',
    "spaces": CLEAN.replace(",", ", ").replace("body", "Body "),
    "empty rows": "\n,\n" + CLEAN.replace("\n2", "\n\n  \n,\n2") + ",\n,\n",
    "title": "Reviews of May,\n,\n" + CLEAN,
    "title like the column": "Body\n\n" + CLEAN,
    "comments": "# Exported: May 1, 2027\n# Source: shop\n" + CLEAN,
    "pandas' index": CLEAN.removeprefix("id"),
    "last separator": 'id,body,\n1,"He said no twice",\n2,NA 007,\n3,café au lait,\n',
    "last separator in rows": 'id,body\n1,"He said no twice",\n2,NA 007,\n3,café au lait,\n',
    "Spark's quotes": CLEAN.replace('""no""', r"\"no\"").replace("NA 007", r"NA\007"),
    "one column": 'body\n"He said ""no"",\ntwice"\nNA; 007\ncafé, au lait\n',
    "dates and numbers": "at,body,price\n2027-01-02T03:04:05Z,He said no twice,1e3\n,NA 007,n/a\n,café au lait,$4\n",
}


@pytest.mark.parametrize("column", [None, "BODY"])
@pytest.mark.parametrize("form", SAVED)
def test_csv_as_users_save_it(read, form, column):
    assert read(SAVED[form], column=column)[0] == WORDS


def test_tsv_needs_no_quoting(read):
    assert read('id\tbody\n1\t"He" said no, twice\n2\t"NA 007\n3\tcafé au lait\n', "a.TSV")[0] == WORDS


@pytest.mark.parametrize(
    "content", ["1,He said no twice\n2,NA 007\n3,café au lait", "He said no twice\nNA, 007\ncafé au lait"]
)
def test_a_first_row_of_data_is_not_lost_as_a_header(read, content):
    with pytest.raises(InputError, match=r"input\.header=false"):
        read(content)
    assert read(content, **{"input.header": False})[0] == WORDS


def test_titles_and_empty_values_are_counted(read):
    accounts = read("Reviews\n\n" + CLEAN + "4,\n5,?\n")[1]
    assert (accounts.rows, accounts.dropped_rows) == (6, {"above_header": 1, "empty": 1, "no_tokens": 1})


@pytest.mark.parametrize(
    ("rows", "message", "lost"),
    [
        ("4,no, quotes\n", "line 6: the row has 3 fields, not 2", 1),
        ("second half of a value\n", "line 6: the row has 1 field, not 2", 1),
        ('4,"stray" quote\n', "line 6: a quote is out of place", 1),
        ('4,"never closed\n5,swallowed\n', "line 6: a quote is out of place", 2),
    ],
)
def test_malformed_rows_stop_the_run_or_are_counted(read, rows, message, lost):
    with pytest.raises(InputError, match=rf"a\.csv, {message}.*--skip-malformed"):
        read(CLEAN + rows)
    sentences, accounts = read(CLEAN + rows, skip_malformed=True)
    assert (sentences, accounts.dropped_rows) == (WORDS, {"malformed": lost})


def test_a_value_of_more_lines_than_the_sample_is_whole_or_its_open_quote_is_named(read):
    book = 'id\tbody\n1\t"' + "a b\n" * 11_000
    assert read(book + '"\n', "a.tsv", column="body")[0] == [["a", "b"] * 11_000]
    with pytest.raises(InputError, match="line 2: a quote is out of place"):
        read(book, "a.tsv", column="body")


def test_an_undecodable_row_goes_whole(read):
    content = CLEAN.encode() + b'4,"one\ntw\xf6"\n'
    with pytest.raises(InputError, match=r"a\.csv is not utf-8.*--encoding"):
        read(content, skip_malformed=True)
    sentences, accounts = read(content, skip_undecodable=True)
    assert (sentences, accounts.dropped_rows) == (WORDS, {"undecodable": 1})
    assert read(CLEAN.encode("utf-16"), encoding="utf-16")[0] == WORDS


@pytest.mark.parametrize(
    ("content", "column", "message"),
    [
        ("id,title,body\n1,a,b\n", None, r"several columns.*id \(no words\), title \(text\), body \(text\)"),
        ("Reviews\nid,body\n1,a\n2,b\n", "review", r"no column 'review'.*: id \(no words\), body \(text\)"),
        ("body,body\na,b\n", "body", "several columns"),
        ("id,price\n1,2.5\n", None, "no column of text"),
        ("id,body\n", None, "has no rows"),
        ("\n,\n", None, "has no rows"),
    ],
)
def test_the_error_lists_the_columns(read, content, column, message):
    with pytest.raises(InputError, match=message):
        read(content, column=column)


@given(
    texts=st.lists(st.text('ab語 ,;|\t"\\\n\r'), min_size=1),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    numbered=st.booleans(),
)
def test_what_python_writes_is_read_back(tmp_path_factory, texts, separator, quoting, numbered):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [["id", "text"], *enumerate(["first", *texts])]
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(row[not numbered :] for row in rows)
    expected = [split_words(text, TokenizerConfig("whitespace")) for text in ["first", *texts]]
    assert read_corpus(path, split="whitespace")[0] == list(filter(None, expected))


@pytest.mark.parametrize(("header_end", "row_end"), [("", ""), (",", ","), ("", ","), (",", "")])
def test_a_short_row_does_not_shift_its_fields(read, header_end, row_end):
    rows = ["1,tea,1,T1,UK"] * 600 + ["1,jam 3,J1,UK"]
    content = f"order,name,qty,sku,country{header_end}\n" + "".join(f"{row}{row_end}\n" for row in rows)
    settings = {"user": "order", "item": "sku", "baskets": True}
    with pytest.raises(InputError, match=r"line 602: the row has . fields.*--skip-malformed"):
        read(content, **settings)
    sentences, accounts = read(content, skip_malformed=True, **settings)
    assert (sentences, accounts.dropped_rows) == ([["T1"] * 600], {"malformed": 1})


def test_a_columns_name_cannot_command_the_terminal(read):
    with pytest.raises(InputError, match=r"\\x1b\[2Jtitle") as refusal:
        read("\x1b[2Jtitle,body\na,b\n")
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize("user", ["#REF!", "#VALUE!", "<NA>", "undefined"])
def test_an_error_cell_is_no_user(read, user):
    sentences, accounts = read(f"user,item\n1,a\n{user},b\n1,a\n", user="user", item="item", baskets=True)
    assert (sentences, +accounts.dropped_rows) == ([["a", "a"]], {"no_user": 1})


def test_a_first_basket_of_one_item_is_not_lost_as_a_header(read):
    with pytest.raises(InputError, match=r"input\.header=false"):
        read("milk\nbread,milk\ntea\n", baskets=True)
