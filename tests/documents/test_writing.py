"""What is particular to each format when `fill` writes it."""

import io
import re
import shutil
import zipfile

import openpyxl
import pytest
from openpyxl.chart import BarChart, Reference
from openpyxl.worksheet.table import Table
from stand_in import StandIn, filled, filled_text
from toys import ROOT

import kseq2seq as ks

INPUTS = ROOT / "tests" / "inputs"


@pytest.fixture
def copied(tmp_path):
    return lambda name: shutil.copyfile(INPUTS / name, tmp_path / name)


def test_a_filled_table_is_read_as_before_and_again_once_its_marks_are_cleared(copied, write):
    path = copied("blanks.csv")
    text = filled_text(path, StandIn(lambda source: source[:4] + "te", has_tags=True))
    assert text.splitlines()[::2] == [
        "lemma,tags,form,notes,machine",
        "machen,V;IND;PST;3;SG,machte,to do,0.50 form",
        "fragen,V;IND;PST;3;PL,fragte,,0.50 form",
    ]
    assert ks.read_table(write("marked.csv", text)) == ks.read_table(path).filled()
    cleared = write("cleared.csv", text.replace("0.50 form", ""))
    assert ks.read_table(cleared).targets[1] == "machte"


@pytest.mark.parametrize("output", ["=1+1", "-en", "@home", "+x", "'=quoted", '"=1"', "-3", "-"])
@pytest.mark.parametrize("table", ["source,target\na,\n", "a\t\n"])
def test_an_output_never_becomes_a_formula_and_is_read_back_as_it_was(write, table, output):
    text = filled_text(write("a.txt", table), StandIn({"a": output}))
    assert (f"'{output[0]}" in text) == (output not in ("-3", "-"))
    cleared = write("b.txt", re.sub("(machine=)?0.50.*", "", text))
    assert ks.read_table(cleared).targets == [output]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a\tb\nc\n", "a\tb\t\nc\tx y z\tmachine=0.50 column 1\n"),
        ('"a"\t"b"\n"c"\t\n', '"a"\t"b"\t\n"c"\t"x y z"\t"machine=0.50 column 1"\n'),
        ("a ||| b\nc ||| \n", "a ||| b|||\nc ||| x y z ||| machine=0.50 column 1 \n"),
        ('["a","b"]\n["c",""]\n', '["a","b"]\n["c","x\\ty\\nz", "machine=0.50 column 1"]\n'),
        ("Q,A\na,b\nQ,A\nc,\n", 'Q,A,machine\na,b,\nQ,A,\nc,"x\ty\nz",0.50 A\n'),
    ],
)
def test_a_separator_in_an_output_makes_no_new_cell_or_row(write, before, after):
    out = filled(write("a.txt", before), StandIn({"c": "x\ty\nz"}))
    assert out.read_text("utf-8") == after
    assert list(ks.read_table(out)) == [("a", "b")]


def test_ipa_gets_the_slashes_that_its_column_has(write):
    text = filled_text(write("a.csv", "word,ipa\nship,/ʃɪp/\nfish,\n"), StandIn({"fish": "fɪʃ"}))
    assert text.endswith("fish,/fɪʃ/,0.50 ipa\n")


def saved(book):
    book.save(stored := io.BytesIO())
    return stored.getvalue()


def parts_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_workbook_keeps_its_other_parts_and_its_table_takes_in_the_marks(write):
    book = openpyxl.Workbook()
    for row in [("source", "target", "count"), ("a", None, 1), ("b", "B", 2), ("c", None, 3)]:
        book.active.append(row)
    book.active.add_table(Table(displayName="Pairs", ref="A1:C4"))
    (chart := BarChart()).add_data(Reference(book.active, 3, 2, 3, 4))
    book.active.add_chart(chart, "G1")
    path = write("a.xlsx", saved(book))
    out = filled(path, StandIn({"a": "=1+1", "c": "2024-01-05"}))

    before, after = parts_of(path), parts_of(out)
    assert before.keys() == after.keys()
    assert before["xl/charts/chart1.xml"] == after["xl/charts/chart1.xml"]
    sheet = openpyxl.load_workbook(out).active
    cells = [(sheet[name].value, sheet[name].data_type) for name in ("B2", "B4")]
    assert cells == [("=1+1", "s"), ("2024-01-05", "s")]
    table = sheet.tables["Pairs"]
    assert (table.ref, table.autoFilter.ref, table.column_names[3]) == ("A1:D4", "A1:D4", "machine")


def test_formulas_and_merged_cells_are_no_blanks(write):
    book = openpyxl.Workbook()
    for row in [("source", "target"), ("a", '=""'), ("b", None), ("c", None), ("d", None, "=1")]:
        book.active.append(row)
    book.active.merge_cells("B3:B4")
    path = write("a.xlsx", saved(book))
    with pytest.warns(UserWarning, match=r"for 3 of the sources.*lines 2, 3, 4"):
        rows = [*openpyxl.load_workbook(filled(path, verbose=True)).active.values]
    assert rows[1:3] == [("a", '=""', None, None), ("b", None, None, None)]
    assert rows[4] == ("d", "D", "=1", "0.50 target")


def test_a_workbook_of_another_program_keeps_its_values(copied):
    path = copied("sheets.xlsx")
    out = filled(path, words=["lid pot"])
    assert ks.read_table(out) == ks.read_table(path).filled()
    rows = [*openpyxl.load_workbook(out)["Pairs"].values]
    assert [row[1:3] for row in rows[-2:]] == [("Kettle", "KETTLE"), ("pot", "POT")]


def test_a_signed_workbook_is_refused(write):
    stored = io.BytesIO((INPUTS / "sheets.xlsx").read_bytes())
    with zipfile.ZipFile(stored, "a") as archive:
        archive.writestr("_xmlsignatures/sig1.xml", "<Signature/>")
    with pytest.raises(ValueError, match="a.xlsx has a digital signature"):
        filled(write("a.xlsx", stored.getvalue()))


@pytest.mark.parametrize(
    "name", ["sheets.ods", "sheets.xls", "memory.tmx", "array_pretty.json", "messages.jsonl"]
)
def test_a_format_that_cannot_be_written_is_refused_by_name(copied, name):
    with pytest.raises(ValueError, match=f"{name} .* read, but not written. Save it as"):
        filled(copied(name))


@pytest.mark.parametrize(
    ("rule", "forms"),
    [
        ("nplurals=1; plural=0;", ["CUPS"]),
        ("nplurals=3; plural=(n==0 ? 0 : n==1 ? 1 : 2);", ["CUPS", "CUP", "CUPS"]),
        ("nplurals=INTEGER; plural=EXPRESSION;", ["CUP"]),
    ],
)
def test_a_plural_entry_gets_each_form(write, rule, forms):
    top = f'msgid ""\nmsgstr "Plural-Forms: {rule}\\n"\n\n# A note\n'
    entry = 'msgid "cup"\nmsgid_plural "cups"\n'
    written = "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(forms))
    text = filled_text(write("a.po", f'{top}{entry}msgstr[0] ""\n'))
    marks = "".join(f"# machine: msgstr[{index}] 0.50\n" for index in range(len(forms)))
    assert text == f"{top}#, fuzzy\n{entry}{written}".replace("# A note", f"{marks}# A note")


def test_a_catalogue_keeps_a_persons_plural_form_and_its_declared_encoding(write):
    top = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=ISO-8859-1\\n"\n\n'
    entry = (
        '#| msgid "mug"\nmsgid "cup"\nmsgid_plural "cups"\nmsgstr[0] ""\n"Tasse"\nmsgstr[1] "{}"\n'
    )
    path = write("a.po", top + entry.format(""))
    expected = f"{top}# machine: msgstr[1] 0.50\n#, fuzzy\n{entry.format('Täßchen')}"
    assert filled(path, StandIn({"cups": "Täßchen"})).read_text("latin-1") == expected
    with pytest.raises(ValueError, match="a.po, line 11: the output holds '컵'.*UTF-8"):
        filled(path, StandIn({"cups": "컵"}))
    with pytest.raises(ValueError, match="only column 'msgstr' can be filled.*`swap=False`"):
        filled(path, swap=True)


def xliff(units, declaration=""):
    file = '<file source-language="en" target-language="de">'
    return f"{declaration}<xliff>{file}<body>{units}</body></file></xliff>"


def targets_of(text):
    return re.findall("<target[^>]*>(.*?)</target>", text, re.DOTALL)


def test_inline_codes_keep_their_places_and_a_variable_may_move(write):
    bold, name = "<bpt id='1'>&lt;b></bpt>", '<x id="N" equiv-text="{{ n }}"/>'
    source = f'{name} saw\n   {bold}a <g id="2">cat</g><ept id="1"/>'
    path = write("a.xlf", xliff(f"<trans-unit><source>{source}</source></trans-unit>"))
    asked = "{code1} saw <code2>a <code3>cat</code3></code5>"
    model = StandIn({asked: "<code2><code3>R&D</code3></code5> < {code1}"})
    assert targets_of(filled_text(path, model)) == [
        f'{bold}<g id="2">R&amp;D</g><ept id="1"/> &lt; {name}'
    ]
    for broken in ["<code2><code3>x</code3></code5>", "{code1}<code2></code3>x<code3></code5>"]:
        assert filled(path, StandIn({asked: broken})).read_bytes() == path.read_bytes()


def test_a_line_break_reaches_the_model_as_a_tag_and_not_as_a_variable(write):
    unit = '<trans-unit><source>Go.<x ctype="lb"/>Run.</source></trans-unit>'
    text = filled_text(write("a.xlf", xliff(unit)), StandIn({"Go.<code1/>Run.": "A.<code1/>B."}))
    assert targets_of(text) == ['A.<x ctype="lb"/>B.']


def test_xliff_fills_a_copy_of_the_source_and_leaves_any_other_draft(copied):
    text = filled_text(copied("needs_translation.xlf"))
    assert targets_of(text) == ["Ouvrir le dossier", "Ouvrir le dossier", "__Close", "Ouvrir"]
    assert targets_of(filled_text(copied("initial_default.xlf"))) == ["OPEN", "SHUT"]


def test_xliff_leaves_what_is_locked_and_divides_a_target_as_its_source(write):
    sentences = '<mrk mtype="seg" mid="1">Go.</mrk> <mrk mtype="seg" mid="2">Run.</mrk>'
    units = '<trans-unit translate="no"><source>Go.</source></trans-unit><trans-unit>'
    units += f"<source>Go. Run.</source><seg-source>{sentences}</seg-source></trans-unit>"
    model = StandIn(lambda source: source.replace("Go", "Geh").replace("Run", "Lauf"))
    text = filled_text(write("a.xlf", xliff(units)), model)
    approved = write("b.xlf", text.replace("needs-review-translation", "translated"))
    assert list(ks.read_table(approved)) == [("Go.", "Geh."), ("Run.", "Lauf.")]


@pytest.mark.parametrize(("encoding", "target"), [("ISO-8859-1", "é&#44032;"), ("UTF-16", "é가")])
def test_xliff_is_written_in_the_encoding_that_it_declares(write, encoding, target):
    declaration = f'<?xml version="1.0" encoding="{encoding}"?>'
    text = xliff("<trans-unit><source>à</source></trans-unit>", declaration)
    out = filled(write("a.xlf", text, encoding), StandIn({"à": "é가"}))
    assert targets_of(out.read_text(encoding)) == [target]


def test_the_rest_of_a_split_word_gets_no_lemma(write):
    words = "1 never _ ADV _ _ 0 root _ _\n2 theless _ X _ _ 1 goeswith _ _\n".replace(" ", "\t")
    lines = filled_text(write("a.conllu", words)).splitlines()
    assert [line.split("\t")[2] for line in lines] == ["NEVER", "_"]


def test_interlinear_text_gives_each_word_with_its_gloss(write):
    corpus = ks.read_table(INPUTS / "toolbox.txt")
    assert (corpus[1], len(corpus)) == (("tolun", "sleep-PST"), 4)
    assert corpus.reading["format"] == "interlinear"
    toolbox = "\\tx mika\ntolun\n\\mb mika tolu -n\n\\ge *** sleep -PST\n\n\\tx a b\n\\ge one\n"
    corpus = ks.read_table(write("a.txt", toolbox))
    assert list(corpus) == [("tolun", "sleep-PST")]
    assert "fewer glosses than words were left out: 1, such as line 6" in corpus.notes[0]


def test_each_word_gets_one_gloss_even_without_a_line_for_it(write):
    path = write("a.txt", "\\t mika tolun ya\n\\m mika tolu-n ya\n\\l Free.\n")
    model = StandIn({"mika": [("wild dog", 0.9)], "tolun": [("sleep-PST", 0.7)], "ya": ""})
    lines = filled_text(path, model).splitlines()
    assert lines[2:] == ["\\g wild.dog sleep-PST ***", "\\machine 0.70", "\\l Free."]


def test_subtitles_are_read_by_utterance_and_keep_their_styles(copied):
    model = StandIn(lambda source: f"«{source}»")
    cues = [
        cue.splitlines()[2:] for cue in filled_text(copied("subs.srt"), model).split("\r\n\r\n")
    ]
    assert cues[1:] == [
        ["«나는 어제 학교에서 톰을 만났어.»"],
        ["- «어디 가?»", "- «집에 가.»"],
        ["{\\an8}<i>«나는 고양이를 좋아해.»</i>"],
        ['<font color="#ffff00">«배고파.»</font>'],
        ["♪ «사랑해» ♪", "«[문 닫는 소리]»"],
    ]


def test_a_long_subtitle_is_wrapped_evenly_and_webvtts_other_blocks_stay(write):
    top = "WEBVTT\n\nNOTE by\nAnn\n\nfirst\n00:01.000 --> 00:02.000 line:0\n"
    path = write("a.vtt", f"{top}<i>One</i>\n<i>sentence.</i>\n")
    model = StandIn({"One sentence.": "This output is a little too long for a single line."})
    wrapped = "<i>This output is a little too\nlong for a single line.</i>\n"
    assert filled_text(path, model) == top + wrapped
