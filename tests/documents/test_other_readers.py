"""Programs that share no code with ours accept what `fill` writes."""

import csv
import shutil
import subprocess

import openpyxl
import pytest
from stand_in import StandIn, filled
from toys import ROOT

pytestmark = pytest.mark.slow

INPUTS = ROOT / "tests" / "inputs"

CATALOGUE = r"""msgid ""
msgstr ""
"Project-Id-Version: kettle\n"
"Language: pl\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=(n==1 ? 0 : n%10>=2 && n%10<=4 ? 1 : 2);\n"

#, c-format
msgid "%d cup\n"
msgid_plural "%d cups\n"
msgstr[0] ""
msgstr[1] ""

msgctxt "pot"
msgid "\nThe \"lid\""
msgstr ""

msgid "Kettle"
msgstr "Czajnik"
"""


def output_of(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed.")
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def test_msgfmt_accepts_a_catalogue_also_with_its_fuzzy_entries(write, tmp_path):
    out = filled(write("a.po", CATALOGUE), StandIn(lambda source: f"{source} ż\\"))
    check = ["msgfmt", "-c", "--statistics", "-o", tmp_path / "a.mo", out]
    assert "1 translated message, 2 fuzzy translations." in output_of(*check)
    assert "fatal" not in output_of(*check, "--use-fuzzy")


def test_msgfmt_and_translate_toolkit_see_every_mark(write, tmp_path):
    from translate.storage import xliff

    out = filled(write("a.po", (INPUTS / "two_flag_lines.po").read_bytes()), StandIn(str))
    said = output_of("msgfmt", "--statistics", "-o", tmp_path / "a.mo", out)
    assert "0 translated messages, 1 fuzzy" in said
    out = filled(write("a.xlf", (INPUTS / "approved_empty.xlf").read_bytes()))
    assert [x.isfuzzy() for x in xliff.xlifffile.parsestring(out.read_bytes()).units] == [True] * 2


def test_conllu_reads_a_treebank(write):
    import conllu

    [sentence] = conllu.parse(
        filled(write("a.conllu", (INPUTS / "new.conllu").read_bytes())).read_text("utf-8")
    )
    assert [word["lemma"] for word in sentence] == ["A", "KUTYÁK", "UGATTAK"]
    assert [word["misc"] for word in sentence] == [{"Machine": "0.50"}] * 3


@pytest.mark.parametrize("name", ["approved_empty.xlf", "initial_default.xlf"])
def test_translate_toolkit_reads_xliff_and_takes_no_output_for_finished(write, name):
    from translate.storage import xliff, xliff2

    out = filled(write(name, (INPUTS / name).read_bytes()), StandIn(lambda x: f"< {x} > & é"))
    kind = xliff2.Xliff2File if name.startswith("initial") else xliff.xlifffile
    unit = kind.parsestring(out.read_bytes()).units[0]
    assert (unit.target, unit.isfuzzy()) == (f"< {unit.source} > & é", True)


def test_libreoffice_shows_the_outputs_as_text_and_computes_with_them(write, tmp_path):
    book, model = openpyxl.Workbook(), StandIn({"a": "=1+1", "b": "007", "c": "_x0041_"})
    book.active.append(["source", "target", "length"])
    for line, source in enumerate("abc", 2):
        book.active.append([source, None, f"=LEN(B{line})"])
    book.save(tmp_path / "book.xlsx")
    files = filled(tmp_path / "book.xlsx", model), filled(write("a.csv", "Q,A\na,\n"), model)
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    output_of("soffice", profile, "--convert-to", "csv", "--outdir", tmp_path / "shown", *files)
    sheet, table = (
        [*csv.reader((tmp_path / "shown" / f"{file.stem}.csv").read_text().splitlines())]
        for file in files
    )
    assert sheet[1:] == [
        ["a", "=1+1", "4", "0.50 target"],
        ["b", "007", "3", "0.50 target"],
        ["c", "_x0041_", "7", "0.50 target"],
    ]
    assert table[1][1].lstrip("'") == "=1+1"
