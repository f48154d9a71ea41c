import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.storage.samples import seeded
from turnwise.storage.errors import BadInput
from turnwise.storage.formats.entity_tables import read_tables

INNS = [{"name": "Café, Bar", "code": "007", "note": "NA"}, {"name": "Alder", "code": "1e5"}]
CSV = 'name,code,note\n"Café, Bar",007,NA\nAlder,1e5,\n'


@pytest.fixture
def read(tmp_path):
    def read(content, notes=None):
        (tmp_path / "inn_db.txt").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_tables(tmp_path / "inn_db.txt", notes)["inn"]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CSV,
        CSV.replace(" ", "\xa0") + "Total,12.50,\n",
        CSV.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CSV.encode("cp1252"),
        "name\tcode\tnote\nCafé, Bar\t007\tNA\nAlder\t1e5\n".encode("utf-16"),
        "sep=;\nname;code;note;\nCafé, Bar;007;NA;\n;;;\nAlder;1e5;;\n",
        "Our inns,,\nAs of May\n\n" + CSV,
        'name , code , note\n "Café, Bar", 007, NA\nname,code,note\nAlder, 1e5',
        '[{"name": "Café, Bar", "code": "007", "note": "NA"}, {"name": "Alder", "code": 1e5, "note": null}]',
        '{"name": "Café, Bar", "code": "007", "note": "NA"}\n{"name": "Alder", "code": "1e5"}\n',
        '{"count": 2, "inns": [{"name": "Café, Bar", "code": "007", "note": "NA"}, {"name": "Alder", "code": 1e5}]}',
        '{"Café, Bar": {"code": "007", "note": "NA"}, "Alder": {"code": "1e5"}}',
        '{"name": ["Café, Bar", "Alder"], "code": ["007", "1e5"], "note": ["NA", ""]}',
        '{"name": {"0": "Café, Bar", "1": "Alder"}, "code": {"0": "007", "1": "1e5"}, "note": {"0": "NA", "1": null}}',
        '[["a", {"name": "Café, Bar", "code": "007", "note": "NA"}], ["b", {"name": "Alder", "code": "1e5"}]]',
    ],
)
def test_a_table_reads_the_same_in_every_shape(read, content):
    assert read(content) == INNS


def test_nested_cells_become_columns_or_lists(read):
    assert read('[{"price": {"single": 50}, "at": [52.10, 0.2], "wifi": true}]') == [
        {"price.single": "50", "at": "52.10, 0.2", "wifi": "true"}
    ]


def test_lists_of_unequal_length_are_values_and_not_rows(read):
    assert read('{"colour": ["red", "blue"], "make": ["van"]}') == [
        {"colour": "red"},
        {"colour": "blue"},
        {"make": "van"},
    ]


def test_empty_and_one_column_tables_are_tables(read):
    assert read("[]") == read("name,area\n") == []
    assert read("name\nAlder\nBirch\n") == [{"name": "Alder"}, {"name": "Birch"}]


def test_guesses_about_a_file_are_reported(read):
    read(("Our inns\n" + CSV).encode("cp1252"), notes := [])
    assert "Windows-1252" in notes[0] and "line 2 as the header" in notes[1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,area\nAlder,north\nCafé, Bar,south\n", "line 3: the row has more cells"),
        ("name,Name\na,b\n", "line 1: .* twice"),
        ('name,area\n"Alder,north\nBirch,east\n', "line 2: not valid CSV"),
        ('[{"name": "a"}, 3]', "entity 2"),
        ('[{"name": "a"},\n{"name"', "cut short"),
        ("", "empty"),
        (f"```csv\n{CSV}```", "Markdown fence"),
        ("// Our inns\n[]", "a comment"),
        ("name\nAlder\0", "line 2: the control character"),
        (b"PK\x03\x04sheet", "not a format I know"),
    ],
)
def test_a_wrong_table_names_the_file_and_the_place(read, content, message):
    with pytest.raises(BadInput, match=f"inn_db.txt.*{message}"):
        read(content)


def test_a_folder_holds_one_table_a_domain(tmp_path):
    for name, content in {"inn_db.json": "[]", "bus.csv": "line\n4\n", "notes.md": "", "._bus.csv": ""}.items():
        (tmp_path / name).write_text(content)
    assert read_tables(tmp_path) == {"bus": [{"line": "4"}], "inn": []}
    (tmp_path / "inn.csv").write_text("name\n")
    with pytest.raises(BadInput, match="both tables for 'inn'"):
        read_tables(tmp_path)


cells = st.text('ab,;"\n\t| é=', min_size=1, max_size=6).map(str.strip).filter(bool)


@seeded
@given(st.lists(st.tuples(cells, cells, cells), max_size=5), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back(read, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("x", "y", "z"), *rows])
    assert read(text.getvalue()) == [dict(zip("xyz", row, strict=True)) for row in rows]
