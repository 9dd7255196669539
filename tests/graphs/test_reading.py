"""Edge lists in every format, and what becomes of irregular rows."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sgspark.engines.local import LocalEngine
from sgspark.errors import EmptyInputError, InputError
from sgspark.readers import edges as edge_rows
from tests.graphs.edge_lists import steps_of, walk, write_edges
from tests.pipeline.toys import write

BIG = str(2**63 - 1)
NAMED = {"source": "a", "target": "b"}
SNAP = f"# Directed graph: a.txt\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n007\t7\n7\t{BIG}\n"


def edges_in(file, **settings):
    return steps_of(walk(file, directed=True, **settings)[0])


@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("snap.txt", SNAP, {}),
        ("snap.txt", SNAP, {"source": "FromNodeId", "target": "ToNodeId"}),
        ("snap.tsv", SNAP, {}),
        ("out.konect", f"% sym unweighted\r\n% 2 3 3\r\n 007  7 \r\n\r\n7\t{BIG} # last\r\n", {}),
        ("networkx.edgelist", f"007 7 {{}}\n7 {BIG} {{'weight': 2}}", {}),
        ("header.txt", f"\ufeffb a\n7 007\n{BIG} 7\n", NAMED),
        ("header.csv", f"note;a;b\nx;007;7\ny;7;{BIG}\n", NAMED),
        ("bare.csv", f"007,7\n7,{BIG}\n", {}),
        ("pandas.csv", f"0,1\n007,7\n7,{BIG}\n", {"source": "0", "target": "1"}),
        ("a.jsonl", f'{{"a": "007", "b": 7}}\n{{"a": 7, "b": {BIG}}}\n', NAMED),
    ],
)
def test_ids_stay_exact_in_every_layout(name, content, settings):
    Path(f"{name}.gz").write_bytes(gzip.compress(content.encode()))
    assert edges_in(write(content, name), **settings) == {("007", "7"), ("7", BIG)}
    assert edges_in(f"{name}.gz", **settings) == {("007", "7"), ("7", BIG)}


def test_a_first_edge_that_spells_the_column_numbers_is_no_header():
    for file in (write("5,6\n1,2\n", "a.csv"), write("1 2\n5 6\n")):
        assert edges_in(file) == {("1", "2"), ("5", "6")}


def test_names_between_tabs_keep_their_spaces_and_case():
    assert edges_in(write("New York\tSan José\nSan José\tLa Paz\n")) == {
        ("New York", "San José"),
        ("San José", "La Paz"),
    }


def test_plain_text_spells_floats_and_missing_values_as_csv_does():
    assert edges_in(write("1.0 2\nnan 3\n2.0 3\n3.0 NULL\n")) == {("1", "2"), ("2", "3")}


def test_an_integer_and_its_text_are_one_node():
    pq.write_table(pa.table({"a": [1, 2, None], "b": ["2", BIG, "1"], "w": [2**60 + 1, 1, 1]}), "a.parquet")
    walks, accounts = walk("a.parquet", weight="w", directed=True, **NAMED)
    assert ("1", "2", BIG) in walks
    assert +accounts.dropped_rows == {"no_source": 1}


def test_tasks_share_a_list_with_a_header():
    write_edges([("a", "b"), *((f"{number % 100:0100}", number % 7) for number in range(12_000))])
    _, accounts = walk("edges.txt", LocalEngine(2), walks=1, **NAMED)
    assert (accounts.rows, accounts.graph.nodes) == (12_000, 107)


@pytest.mark.parametrize("name", ["snap.txt", "snap.tsv"])
def test_comments_are_counted(name):
    _, accounts = walk(write(f"{SNAP}#tag\t7\n", name))
    assert (accounts.rows, accounts.graph.edges, +accounts.dropped_rows) == (6, 2, {"comment": 4})


def test_irregular_rows_are_counted():
    rows = [
        "a,b,w",
        "x,y,1",
        "y,x,2.5",
        "y,z,1e-3",
        "q,q,1",
        "x,r,0",
        ",x,1",
        "x,,1",
        "x,z,",
        "x,z,-1",
        "x,z,heavy",
        "x",
    ]
    _, accounts = walk(write("\n".join(rows), "a.csv"), weight="w", skip_malformed=True, **NAMED)
    once = ("self_loop", "zero_weight", "no_source", "no_target", "no_weight", "malformed")
    assert +accounts.dropped_rows == dict.fromkeys(once, 1) | {"bad_weight": 2}
    graph = accounts.graph
    assert (accounts.rows, graph.edges, graph.repeated_edges, graph.nodes, graph.isolated_nodes) == (11, 2, 1, 3, 2)


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.txt", "x y -1\n", {"weight": "3"}, "from 'x' to 'y' has the weight '-1'.*--skip-malformed"),
        ("a.txt", "x y 1e999\n", {"weight": "3"}, "has the weight '1e999'"),
        ("a.csv", "x,y,1\ny,z,\n", {"weight": "3"}, "from 'y' to 'z' has no weight"),
        ("a.txt", "x y\ny z\nNew York z\n", {}, "the line 'New York z', where the others have 2 fields"),
        ("a.txt", "1,2\n2,3\n", {}, "--format, such as csv"),
        ("a.txt", "1, 2\n2, 3\n", {}, "--format, such as csv"),
        ("a.txt", '"Ann Lee" "Bo Yi"\n', {}, "fields in quotes: give --format csv"),
        ("a.txt", "left right\n1 2\n", {}, "look like a header"),
        ("a.csv", "Source,Target\nx,y\n", {}, "look like a header"),
        ("a.txt", "1 2\n", NAMED, r"no column 'a'.*Its columns are: 1 \(text\), 2"),
        ("a.txt", "0 1\n1 2\n", {"source": "0", "target": "1"}, "no column '0'"),
        ("a.txt", "1.23457E+11 2\n", {}, "not exact ids"),
        ("a.txt", "x x\n", {}, "no edges after dropping 1 row: self loop 1"),
        ("a.txt", "x y\n", {"target": None}, "needs --source and --target"),
        ("a.txt", "x y\n", {"source": None, "target": None, "q": 2}, "needs --source and --target"),
        ("a.txt", "x y\n", {"user": "1"}, "neither text nor events"),
        ("a.txt", "x y\n", {"baskets": True}, "leave out --baskets"),
        ("a.txt", "x y\n", {"p": 0}, "--p must be a number from 0.001 to 1000"),
    ],
)
def test_bad_input_is_refused(name, content, settings, message):
    with pytest.raises(InputError, match=message):
        walk(write(content, name), **settings)


def test_a_list_of_only_comments_is_empty():
    with pytest.raises(EmptyInputError):
        walk(write("# nothing today\n"))


def test_too_many_edges_are_refused_before_they_are_read(monkeypatch):
    with Path(write("1 2\n" * 2_000_000)).open("ab") as file:
        file.truncate(10**12)  # a hole, which reading would refuse for its NUL bytes
    with pytest.raises(InputError, match="about 250,000,000,000 edges, and the limit is 100,000,000,000"):
        walk("corpus.txt")
    monkeypatch.setattr(edge_rows, "MAX_EDGES", 2)
    pq.write_table(pa.table({"a": [1, 2, 3], "b": [1, 2, 3]}), "a.parquet")
    with pytest.raises(InputError, match="about 3 edges"):
        walk("a.parquet", **NAMED)
