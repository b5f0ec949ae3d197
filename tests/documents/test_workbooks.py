"""Marks in a workbook can be seen, cleared and sorted, and no workbook fills the memory."""

import io
import shutil
import zipfile

import openpyxl
import pytest
from openpyxl.worksheet.table import Table
from stand_in import filled
from toys import ROOT

import kseq2seq as ks
from kseq2seq.tool.documents import workbook

INPUTS = ROOT / "tests" / "inputs"


@pytest.fixture
def copied(tmp_path):
    return lambda name: shutil.copyfile(INPUTS / name, tmp_path / name)


def with_sheet(path, change):
    """The workbook's bytes, with the XML of its sheet changed."""
    stored = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(stored, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, change(content) if name.endswith("sheet1.xml") else content)
    return stored.getvalue()


def test_a_mark_in_a_column_that_is_formatted_for_dates_is_a_mark(copied):
    assert ks.read_table(filled(copied("date_column.xlsx"))).lines == [2, 5]


def test_a_filter_takes_in_the_marks_and_new_rows(copied):
    out = filled(copied("autofilter.xlsx"), words=["neu"])
    assert openpyxl.load_workbook(out).active.auto_filter.ref == "A1:C7"
    assert b">S!$A$1:$C$7<" in zipfile.ZipFile(out).read("xl/workbook.xml")


def test_the_marks_join_the_table_and_not_a_note_beside_it(copied):
    out = filled(copied("note_beside_table.xlsx"), words=["neu"], columns=(0, 1))
    sheet = openpyxl.load_workbook(out).active
    [table] = sheet.tables.values()
    assert (table.ref, table.autoFilter.ref, table.column_names[2]) == ("A1:C7", "A1:C7", "machine")
    assert sheet["C3"].value == sheet["C7"].value == f"0.50 {sheet['B1'].value}"


def test_a_table_that_cannot_take_in_the_marks_is_refused(tmp_path):
    book = openpyxl.Workbook()
    for row in [("source", "target"), ("a", None, "a note"), ("b", "B")]:
        book.active.append(row)
    book.active.add_table(Table(displayName="Pairs", ref="A1:B3"))
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match="over A1:B3, which would not sort the marks"):
        filled(tmp_path / "a.xlsx")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("rest_hidden.xlsx", "hides column C, where the marks belong"),
        ("protected.xlsx", "is protected"),
        ("query_table.xlsx", "holds a table that a query fills"),
    ],
)
def test_a_sheet_whose_marks_would_not_serve_is_refused_by_name(copied, name, message):
    with pytest.raises(ValueError, match=f"{name} {message}"):
        filled(copied(name))


def test_the_cells_of_an_array_formula_are_no_blanks(copied):
    path = copied("array_formula.xlsx")
    assert filled(path).read_bytes() == path.read_bytes()


def test_merged_cells_are_looked_up_and_not_searched(tmp_path):
    """A search of all merged cells for each blank would take nine million steps."""
    book = openpyxl.Workbook()
    for row in [("source", "target"), *((f"w{number}",) for number in range(3000))]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    merged = "".join(f'<mergeCell ref="D{line}:E{line}"/>' for line in range(2, 3002))
    added = f'</sheetData><mergeCells>{merged}<mergeCell ref="B2:B3"/></mergeCells>'.encode()
    path.write_bytes(with_sheet(path, lambda xml: xml.replace(b"</sheetData>", added)))
    with pytest.warns(UserWarning, match=r"for 2 of the sources"):
        filled(path, verbose=True, columns=("source", "target"))


@pytest.mark.parametrize(
    ("name", "corner"),
    [
        ("stray_corner.xlsx", "1,048,576 and to column XFD"),
        ("stray_xfd1.xlsx", "2,001 and to column XFD"),
        ("stray_z.xlsx", "1,048,576 and to column Z"),
    ],
)
def test_a_stray_cell_far_out_is_refused_at_the_limit(name, corner):
    with pytest.raises(ValueError, match=f"reaches to row {corner}, .* 10,000,000 cells"):
        ks.read_table(INPUTS / name)


def test_a_workbook_that_unpacks_to_too_much_is_refused(monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(ValueError, match="unpacks to more than the limit of 1,000 bytes"):
        ks.read_table(INPUTS / "autofilter.xlsx")


def test_formatted_empty_rows_are_read_past_but_too_many_to_be_written(write):
    row = '<row r="{0}"><c r="XFD{0}" s="0"/></row>'
    added = ("".join(map(row.format, range(7, 100_100))) + "</sheetData>").encode()
    content = with_sheet(INPUTS / "autofilter.xlsx", lambda x: x.replace(b"</sheetData>", added))
    assert ks.read_table(path := write("a.xlsx", content)).filled().lines == [2, 4, 6]
    with pytest.raises(ValueError, match="limit of 100,000 rows that are formatted but empty"):
        filled(path)
