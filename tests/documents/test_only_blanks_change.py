"""For each format: blanking some targets and filling them gives the same document, with marks.

Each function below spells a document by itself, from rows of a source, a target and whether that is
marked. So what `fill` writes is compared, byte for byte, with what no code of the package wrote.
"""

import io
import json
from xml.sax.saxutils import escape

import openpyxl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from stand_in import StandIn, filled

import kseq2seq as ks


def tsv(rows):
    has_marks = any(is_marked for *_, is_marked in rows)
    marks = {True: "\tmachine=0.50 column 1", False: "\t" if has_marks else ""}
    return "# A comment\n" + "".join(f"{s} \t{t}{marks[m]}\n" for s, t, m in rows)


def csv(rows):
    def cell(text):
        return '"' + text.replace('"', '""') + '"' if {*text} & {*';"'} else text

    has_marks = any(is_marked for *_, is_marked in rows)
    marks = {True: ";0.50 target", False: ";" if has_marks else ""}
    lines = (f'{cell(s)};{cell(t)}; "two\nlines"{marks[m]}\n' for s, t, m in rows)
    return f'A title\n\n"source";target;note{";machine" if has_marks else ""}\n' + "".join(lines)


def jsonl(rows):
    def spelled(text):
        return json.dumps(text or None, ensure_ascii=False)

    marks = {True: ', "machine": "0.50 translation.ko"', False: ""}
    return "".join(
        f'{{"n":1.50, "translation":{{"en":{spelled(s)},"ko" : {spelled(t)}}}{marks[m]} }}\n'
        for s, t, m in rows
    )


def po(rows):
    def spelled(text):
        return text.replace("\\", "\\\\").replace('"', '\\"') + ("\\n" if text else "")

    entries = (
        ("# machine: msgstr 0.50\n" if m else "")
        + f'#. Note\n#: a.c:1\n#,{" fuzzy," if m else ""} no-wrap\nmsgctxt "{n}"\nmsgid ""\n'
        f'"{spelled(s)}"\nmsgstr "{spelled(t)}"\n\n'
        for n, (s, t, m) in enumerate(rows)
    )
    return "".join(entries) + '#~ msgid "Old"\n#~ msgstr ""\n'


def xliff_1(rows):
    marks = {True: ' state="needs-review-translation" state-qualifier="mt-suggestion"', False: ""}
    units = (
        f"<trans-unit id='{n}'><!-- <target> -->\n  <source>{escape(s)}</source>"
        + (f"\n  <target{marks[m]}>{escape(t)}</target>" if t else "")
        + "\n  <note>&#65;<![CDATA[<b>]]></note></trans-unit>\n"
        for n, (s, t, m) in enumerate(rows)
    )
    file = "<file source-language='en' target-language='ko' original='a>b' datatype='plaintext'>"
    return f"<xliff version='1.2' >{file}<body>\n{''.join(units)}</body></file></xliff>\n"


def xliff_2(rows):
    marks = {True: ' state="initial" subState="kseq2seq:needs-review"', False: ""}
    segments = (
        f"<x:segment{marks[m]}><x:source>{escape(s)} </x:source>"
        + (f"<x:target>{escape(t)} </x:target>" if t else "<x:target />")
        + "</x:segment>\n"
        for s, t, m in rows
    )
    root = '<x:xliff xmlns:x="urn:oasis:names:tc:xliff:document:2.0" srcLang="en" trgLang="ko">'
    return f"{root}<x:file><x:unit>\n{''.join(segments)}</x:unit></x:file></x:xliff>\n"


def conllu(rows):
    marks = {True: "|Machine=0.50", False: ""}
    words = (
        f"{n}\t{s}\t{t or '_'}\tX\t_\t_\t0\tdep\t_\tSpaceAfter=No{marks[m]}\n"
        for n, (s, t, m) in enumerate(rows, 1)
    )
    return "# text = x\n1-2\tboth" + "\t_" * 8 + "\n" + "".join(words) + "\n"


def toolbox(rows):
    marks = {True: "\\machine 0.50\n", False: ""}
    records = (
        f"\\ref {n}\n\\tx {s:12}{s}\n\\ge {f'{t:12}{t}' if t else ''}\n{marks[m]}\\ft Free.\n\n"
        for n, (s, t, m) in enumerate(rows)
    )
    return "\\_sh v3.0  400  Text\n\n" + "".join(records)


def srt(rows):
    """Every cue is a blank, which shows its source."""
    return "".join(
        f"{n}\n00:00:0{n},000 --> 00:00:0{n},900 X1:4\n{{\\an8}}<i>{t or s}</i>\n\n"
        for n, (s, t, _) in enumerate(rows, 1)
    )


FORMATS = {
    "a.tsv": tsv,
    "a.csv": csv,
    "a.jsonl": jsonl,
    "a.po": po,
    "1.xlf": xliff_1,
    "2.xlf": xliff_2,
    "a.conllu": conllu,
    "a.txt": toolbox,
    "a.srt": srt,
}
TEXTS = st.text('a가é,;"\\&>', max_size=5)
ROW = st.tuples(TEXTS.map("x{}x".format), TEXTS.map("y{}y".format), st.booleans())
ROWS = st.lists(ROW, min_size=1, max_size=6, unique_by=lambda row: row[0])
SAVINGS = st.tuples(
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.sampled_from([("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-be", "\ufeff"), ("gb18030", "")]),
)


@pytest.mark.parametrize("name", FORMATS)
@given(rows=ROWS, saving=SAVINGS)
def test_only_the_blanks_of_a_text_file_change(tmp_path_factory, name, rows, saving):
    newline, has_last_newline, (codec, start) = saving
    assume((name, codec) != ("a.po", "utf-16-be"))  # gettext allows no such encoding.

    def saved(rows):
        text = FORMATS[name](rows)
        text = text if has_last_newline else text.rstrip("\n")
        return (start + text.replace("\n", newline)).encode(codec)

    if name == "a.srt":
        rows = [(source, target, True) for source, target, _ in rows]
    path, encoding = tmp_path_factory.mktemp("fill") / name, codec.removesuffix("-be")
    path.write_bytes(saved([(s, "" if is_blank else t, False) for s, t, is_blank in rows]))
    model = StandIn({source: target for source, target, _ in rows})
    out = filled(path, model, encoding=encoding)
    assert out.read_bytes() == saved(rows)
    assert sorted(model.asked) == sorted(source for source, _, is_blank in rows if is_blank)

    if name != "a.srt":  # Renewing replaces what is marked, and adds no second mark.
        renewed = filled(out, StandIn(lambda _: "new"), encoding=encoding, renew=True)
        assert renewed.read_bytes() == saved([(s, "new" if m else t, m) for s, t, m in rows])
        path.write_bytes(saved([(source, target, False) for source, target, _ in rows]))
        assert filled(path, encoding=encoding).read_bytes() == path.read_bytes()


STEP = st.tuples(st.sampled_from(["fill", "renew", "edit", "clear", "approve"]), st.integers(0, 3))


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "a.srt"])
@settings(max_examples=12)
@given(steps=st.lists(STEP, min_size=3, max_size=8))
def test_any_sequence_of_filling_editing_and_approving(tmp_path_factory, name, steps):
    """After each step the document is as the steps say, and training gets the approved rows."""
    path = tmp_path_factory.mktemp("fill") / name
    rows = [("known", "bekannt", False), *((f"source{x}", "", False) for x in "abcd")]
    for number, (step, index) in enumerate([("fill", 0), *steps]):
        path.write_text(FORMATS[name](rows), "utf-8")
        source, target, is_marked = rows[index + 1]
        if step in ("fill", "renew"):
            output = f"machine{number}"
            out = filled(path, StandIn(lambda _, x=output: x), renew=step == "renew")
            rows = [
                (s, output, True) if not t or (m and step == "renew") else (s, t, m)
                for s, t, m in rows
            ]
            assert out.read_text("utf-8") == FORMATS[name](rows)
            assert {*ks.read_table(out).filled()} == {(s, t) for s, t, m in rows if not m}
        else:
            rows[index + 1] = {
                "edit": (source, f"person{number}", is_marked),
                "clear": (source, "", False),
                "approve": (source, target, False),
            }[step]


def workbook(rows):
    book = openpyxl.Workbook()
    book.active["A1"], sheet = "=Pairs!B3", book.create_sheet("Pairs")
    sheet["A1"] = "A title"
    sheet.append([None, "source", "target", "length"])
    for line, (source, target) in enumerate(rows, 3):
        sheet.append([None, source, target or None, f"=LEN(C{line})"])
        sheet.cell(line, 3).font = openpyxl.styles.Font(bold=line % 2)
    sheet["B2"].comment = openpyxl.comments.Comment("A comment", "Ann")
    book.save(stored := io.BytesIO())
    return stored.getvalue()


def cells_of(path):
    return {
        (sheet.title, c.coordinate): (c.value, c.font.bold, c.comment and c.comment.text, tint)
        for sheet in openpyxl.load_workbook(path)
        for row in sheet.iter_rows()
        for c in row
        if c.value is not None
        for tint in [c.fill.fill_type is not None]
    }


@settings(max_examples=8)
@given(rows=ROWS)
def test_only_the_blanks_of_a_workbook_change(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("fill") / "a.xlsx"
    path.write_bytes(workbook([(source, target) for source, target, _ in rows]))
    assert filled(path).read_bytes() == path.read_bytes()
    expected = cells_of(path)
    for line, (*_, is_blank) in enumerate(rows, 3):
        if is_blank:
            expected["Pairs", f"C{line}"] = (*expected["Pairs", f"C{line}"][:3], True)
            expected["Pairs", f"E{line}"] = ("0.50 target", False, None, False)
            expected["Pairs", "E2"] = ("machine", False, None, False)

    path.write_bytes(workbook([(s, "" if is_blank else t) for s, t, is_blank in rows]))
    model = StandIn({source: target for source, target, _ in rows})
    out = filled(path, model)
    assert cells_of(out) == cells_of(filled(out, model)) == expected
    if approved := [(source, target) for source, target, is_blank in rows if not is_blank]:
        assert list(ks.read_table(out)) == approved
