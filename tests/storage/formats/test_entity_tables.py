import csv
import io
import json
from datetime import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.storage.formats.corpus_samples import workbook, write_zip
from tests.storage.samples import seeded
from turnwise.storage import limits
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
        (b"PK\x03\x04sheet", "damaged"),
        (b"%PDF-1.7", "not a format I know"),
        (b"\xd0\xcf\x11\xe0old", "Save it as .xlsx"),
        ('{"name": "a"}\n7', "line 2: not valid JSON"),
        pytest.param(json.dumps([{"a" * 600: {"b" * 600: 1}}]), "entity 1: a column's name", id="long name"),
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


def write_workbook(path, **sheets):
    workbook(**sheets).save(path)
    return path


def test_a_workbook_with_one_table_is_named_by_its_file_and_keeps_text_as_text(tmp_path):
    rows = [["Our inns"], [], ["name", "code", "note"], ["Café, Bar", "007", "NA"], [], [" Alder ", "1e5"]]
    assert read_tables(write_workbook(tmp_path / "inn.xlsx", Prices=rows, Blank=[]), notes := []) == {"inn": INNS}
    assert "took row 3 as the header" in notes[0]


def test_several_sheets_are_a_domain_each_and_numbers_and_times_read_as_shown(tmp_path):
    sheets = {"Sheet1": [["name", "stars"], ["Alder", 4.0]], "bus": [["line", "leaves"], [12, time(8, 5)]]}
    assert read_tables(write_workbook(tmp_path / "inn.xlsx", **sheets)) == {
        "inn": [{"name": "Alder", "stars": "4"}],
        "bus": [{"line": "12", "leaves": "08:05:00"}],
    }
    with pytest.raises(BadInput, match="'Sheet1' and .*'Sheet2' are both tables for 'inn'"):
        read_tables(write_workbook(tmp_path / "inn.xlsx", Sheet1=[["name"]], Sheet2=[["line"]]))


def test_a_zip_of_tables_reads_as_their_folder_does(tmp_path):
    book = write_workbook(tmp_path / "bus.xlsx", Sheet=[["line"], ["4"]]).read_bytes()
    archive = write_zip(tmp_path / "db.zip", {"db/inn.csv": CSV, "db/bus.xlsx": book, "db/README": "About"})
    assert read_tables(archive, notes := []) == {"inn": INNS, "bus": [{"line": "4"}]}
    assert "left out README" in notes[0]


@pytest.mark.parametrize(("limit", "most"), [("TABLE_ROWS", 2), ("TABLE_CELLS", 7), ("TABLE_CHARACTERS", 60)])
def test_the_tables_of_one_import_share_their_limits(tmp_path, monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text(CSV, encoding="utf-8")
    assert read_tables(tmp_path / "b.csv") == {"b": INNS}
    with pytest.raises(BadInput, match=f"b.csv, line 2: the entity tables .* limit of {most}"):
        read_tables(tmp_path)


cells = st.text('ab,;"\n\t| é=', min_size=1, max_size=6).map(str.strip).filter(bool)


@seeded
@given(st.lists(st.tuples(cells, cells, cells), max_size=5), st.sampled_from(",;\t|"))
def test_what_a_csv_writer_wrote_is_read_back(read, rows, delimiter):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([("x", "y", "z"), *rows])
    assert read(text.getvalue()) == [dict(zip("xyz", row, strict=True)) for row in rows]


@pytest.mark.parametrize(("row", "kept"), [(",$,-", False), (",(GBP),km", False), ("Elm,free,", True), (",12,", True)])
def test_a_row_of_units_is_no_entity(tmp_path, row, kept):
    (tmp_path / "inn.csv").write_text(f"name,price,distance\n{row}\nAlder,80.50,1.5\nBirch,95,2\n")
    notes = []
    assert len(read_tables(tmp_path / "inn.csv", notes)["inn"]) == 2 + kept
    assert ("line 2, which looks like a row of units" in "".join(notes)) != kept
