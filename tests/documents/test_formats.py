"""Each format of a table: spreadsheets' TSV, dictionaries, JSON and TMX."""

import csv
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import ROOT

import kseq2seq as ks
from kseq2seq.tool.documents import json_records

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

INPUTS = ROOT / "tests" / "inputs"
KOREAN = [
    ("The kettle is warm.", "주전자가 따뜻하다."),
    ("My bicycle is green.", "내 자전거는 초록색이다."),
    ("We planted two trees.", "우리는 나무 두 그루를 심었다."),
]
RECORDS = [{"en": en, "ko": ko} for en, ko in KOREAN]


def test_a_spreadsheets_quoting_is_undone_unless_the_option_keeps_it():
    path = INPUTS / "excel_quotes.tsv"
    assert list(ks.read_table(path)) == [
        ('He said "no".', '그는 "아니"라고 했다.'),
        ("Well, yes.", "응, 그래."),
        ("Hi.", "안녕."),
    ]
    assert ks.read_table(path, quoting=False).sources[:2] == ['"He said ""no""."', '"Well, yes."']
    assert ks.stream_table(path, quoting=False).sample() == ks.read_table(path, quoting=False)


@given(st.lists(st.tuples(*[st.text('a ,"\n').map("x{}x".format)] * 2)))
def test_a_spreadsheets_first_doubled_quote_may_come_late(tmp_path_factory, pairs):
    pairs = [("Go.", "Va.")] * 300 + pairs + [('Say "a".', "Dis a.")]
    buffer = io.StringIO()
    csv.writer(buffer, "excel-tab").writerows(pairs)
    path = tmp_path_factory.mktemp("excel") / "pairs.txt"
    path.write_bytes(buffer.getvalue().encode())
    assert list(ks.read_table(path)) == pairs


@pytest.mark.parametrize(
    ("sources", "is_noted"),
    [
        (['"Who?" "Me."', '"Go."'], False),
        (['"Look," she said.', '"a""b"'], False),
        (['"a""b"', 'A 5" disk'], True),
        (['"Well, yes."'], True),
    ],
)
def test_plain_and_stray_quotes_stay_text(write, sources, is_noted):
    corpus = ks.read_table(write("a.tsv", "".join(f"{source}\tOui.\n" for source in sources)))
    assert corpus.sources == sources
    assert any("`quoting=True`" in note for note in corpus.notes) == is_noted


def test_the_quoting_option_decides_in_tsv_and_csv(write):
    path = write("a.tsv", '"Well, yes."\tOui.\n')
    assert ks.read_table(path, quoting=True).sources == ["Well, yes."]
    assert ks.read_table(write("a.csv", '"Go" now,Va\n'), quoting=False).sources == ['"Go" now']
    with pytest.raises(ValueError, match="`quoting` needs a `delimiter` of one character"):
        ks.read_table(path, quoting=True, delimiter="||")


def test_comments_are_skipped_and_a_pair_may_start_with_a_hash(write):
    assert ks.read_table(INPUTS / "comments.tsv").sources == ["blorvin", "meska", "tandle"]
    for separator in "\t,":
        text = "#names\n#one|#un\n# more\n# two|# deux\n".replace("|", separator)
        assert list(ks.read_table(write("a.txt", text))) == [("#one", "#un"), ("# two", "# deux")]
    assert ks.read_table(write("a.csv", 'Q,A\n"x\n# y\nz",1\n')).sources == ["x\n# y\nz"]
    assert ks.read_table(write("a.tsv", "a\tb\nc\td\n#broken\n"))[2] == ("#broken", "")


@pytest.mark.parametrize("options", [{}, {"delimiter": " "}, {"delimiter": " ", "columns": (0, 1)}])
def test_a_dictionary_in_cmus_format(options):
    assert list(ks.read_table(INPUTS / "lexicon.dict", **options)) == [
        ("blorv", "B L AO1 R V"),
        ("meska", "M EH1 S K AH0"),
        ("meska", "M IY1 S K AH0"),
        ("tandle", "T AE1 N D AH0 L"),
    ]


def test_dictionaries_with_two_spaces_symbols_and_ipa(write):
    text = (
        ';;; A, B\n#MARK  M AA1 R K\n"QUOTE  K W OW1 T\nREAD(1)  R EH1 D\nICECAP  AY S # K AE P\n'
    )
    corpus = ks.read_table(write("old.txt", text))
    assert corpus.sources == ["#MARK", '"QUOTE', "READ", "ICECAP"]
    assert corpus.targets[-1] == "AY S # K AE P"
    assert ks.read_table(write("ipa.txt", "가치 k a̠ t͡ɕʰ i\n"))[0] == ("가치", "k a̠ t͡ɕʰ i")
    with pytest.raises(ValueError, match="has one column"):
        ks.read_table(write("letters.txt", "c a t\nd o g\n"))


def test_variant_marks_are_dropped_only_beside_phones(write):
    path = INPUTS / "lexicon_variants.tsv"
    assert ks.read_table(path).sources == ["blorv", "meska", "meska", "tandle", "tandle"]
    assert ks.read_table(path, columns=(1, 0)) == ks.read_table(path).swap()
    sums = ks.read_table(write("a.tsv", "sqrt(4)\t2\nexp(2)\te * e\n"))
    assert sums.sources == ["sqrt(4)", "exp(2)"]


@pytest.mark.parametrize("read", [ks.read_table, ks.stream_table])
@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("nested_translation.jsonl", None),
        ("nested_translation.jsonl", ("en", "ko")),
        ("nested_translation.jsonl", ("translation.en", "translation.ko")),
        ("array_pretty.json", None),
        ("array_one_line.json", None),
        ("wrapped_array.json", ("en", "ko")),
    ],
)
def test_layouts_of_json(read, name, columns):
    assert list(read(INPUTS / name, columns=columns)) == KOREAN
    assert list(read(INPUTS / name, columns=(columns or (0, 1))[::-1]).swap()) == KOREAN


@pytest.mark.parametrize("name", ["pairs.json", "pairs.txt"])
@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("repeats", [1, 1000])
def test_a_json_document_of_any_shape_and_line_length(write, name, indent, repeats):
    records = [{"id": n, "translation": record} for n, record in enumerate(RECORDS * repeats)]
    text = json.dumps({"version": 1, "data": records}, indent=indent)
    assert list(ks.read_table(write(name, text))) == KOREAN * repeats


def test_an_inner_object_does_not_displace_the_records_own_texts(write):
    record = {"en": "Hi.", "de": "Hallo.", "meta": {"source": "web", "target": "app", "en": "x"}}
    path = write("a.jsonl", json.dumps(record | {"spans": [[0, 1]]}))
    assert list(ks.read_table(path)) == [("Hi.", "Hallo.")]
    assert list(ks.read_table(path, columns=("en", "meta.source"))) == [("Hi.", "web")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[\n["a", "b"],\n["c" "d"]\n]', "line 3, character 6: not valid JSON"),
        ('[["a", "b"], 7]', "record 2: '7' is not a JSON object"),
        ('[["a", "b"], ["c"]]', "line 2: column 1 is missing"),
        ('{"train": [["a", "b"]], "test": [["c", "d"]]}', "several lists of records: train, test"),
        ('{"en": {"0": "a", "1": "b"}, "ko": {"0": "c", "1": "d"}}', "needs a list such as"),
        ('[{"en": "a"}, {"en": "b"}]', "has one column.*line 1 has only one key"),
        ("[[], []]", "has one column"),
        ("[" * 200_000, "nested too deeply"),
        (json.dumps([["a", "b" * 100_001]]), "line 1: column 1 is longer than the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_json_documents(write, text, message):
    with pytest.raises(ValueError, match=rf"a\.json.*{message}"):
        ks.read_table(write("a.json", text))


def test_a_json_document_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(json_records, "MAX_DOCUMENT_LENGTH", 100)
    with pytest.raises(ValueError, match="limit of 100 characters.*JSON Lines"):
        ks.read_table(INPUTS / "array_pretty.json")


def test_half_of_a_character_is_refused_with_its_line(write):
    with pytest.raises(ValueError, match=r"surrogate\.jsonl, line 1: column 'source'.*half of a"):
        ks.read_table(INPUTS / "surrogate.jsonl")
    assert ks.read_table(write("a.jsonl", r'["\ud83d\ude00", "a"]')).sources == ["😀"]


def tmx(*units, prologue="", attribute="xml:lang"):
    body = "\n".join(
        "<tu><note>A note</note>"
        + "".join(f'<tuv {attribute}="{k}"><seg>{text}</seg></tuv>' for k, text in unit.items())
        + "</tu>"
        for unit in units
    )
    return f'{prologue}<tmx version="1.4"><header srclang="en-US"/><body>\n{body}</body></tmx>'


def test_a_translation_memory():
    corpus = ks.read_table(INPUTS / "memory.tmx")
    assert list(corpus) == [
        ("Yes, the kettle is warm.", "Ja, der Kessel ist warm."),
        ("We planted two trees.", "Wir pflanzten zwei Bäume."),
    ]
    assert (corpus.lines, corpus.notes) == ([3, 7], ())
    assert ks.read_table(INPUTS / "memory.tmx", columns=("de", "en")) == corpus.swap()


@pytest.mark.parametrize("attribute", ["xml:lang", "lang"])
def test_languages_of_a_memory_are_chosen_by_columns(write, attribute):
    units = [{"DE": "Ja", "EN-US": "Yes"}] * 300 + [{"fr": "Non", "EN-US": "No"}]
    path = write("a.xml", tmx(*units, attribute=attribute))
    assert ks.read_table(path, columns=("en", "fr"))[-2:] == ks.Corpus(["Yes", "No"], ["", "Non"])
    with pytest.raises(ValueError, match="0: 'en-us', 1: 'de', 2: 'fr'.*`columns="):
        ks.read_table(path)


def test_a_memorys_formatting_codes_are_dropped_and_its_dtd_is_not_read(write):
    dtd = write("tmx14.dtd", '<!ENTITY name "from the DTD">')
    prologue = f'<!DOCTYPE tmx SYSTEM "{dtd}">'
    text = '<bpt i="1">&lt;b></bpt>Salt<ept i="1">&lt;/b></ept> &amp; <hi>oil</hi>'
    path = write("a.tmx", tmx({"de": "Öl", "en": text}, prologue=prologue))
    assert list(ks.read_table(path)) == [("Salt & oil", "Öl")]
    with pytest.raises(ValueError, match="line 2: the entity 'name' is not expanded"):
        ks.read_table(write("b.tmx", tmx({"en": "&name;", "de": "a"}, prologue=prologue)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (tmx({"en": "&e;"}, prologue='<!DOCTYPE tmx [<!ENTITY e "a">]>'), "'e' is not expanded"),
        (tmx({"en": "a", "de": "b"})[:-9], "line 2: not valid XML"),
        (tmx({"en": "a"}, attribute="x"), "names no language"),
        (tmx({"en": "a" * 100_001, "de": "b"}), "longer than the limit"),
        (tmx(), "holds no pairs"),
        ('<?xml version="1.0"?><html/>', "<html>, not TMX or XLIFF"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_memories(write, text, message):
    with pytest.raises(ValueError, match=message):
        ks.read_table(write("a.tmx", text))
