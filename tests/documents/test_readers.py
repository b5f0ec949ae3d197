import csv
import gzip
import io
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import ROOT

import kseq2seq as ks

PAIRS = [("Go.", "가."), ("Well, hello!", "안녕"), ("NA", "null")]
TSV = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
CSV = 'Go.,가.\n"Well, hello!",안녕\nNA,null\n'
JSONL = "".join(json.dumps({"en": source, "ko": target}) + "\n" for source, target in PAIRS)

SAVINGS = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no final newline": lambda text: text[:-1],
    "trailing blank lines": lambda text: text + "\n \n\n",
}


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
@pytest.mark.parametrize("zipped", [False, True])
def test_files_as_people_save_them(write, save, zipped):
    def saved(name, text):
        content = save(text).encode()
        return write(f"{name}.gz", gzip.compress(content)) if zipped else write(name, content)

    for name, text in {"a.tsv": TSV, "a.csv": "Q,A\n" + CSV, "a.jsonl": JSONL}.items():
        assert list(ks.read_table(saved(name, text))) == PAIRS
    sources = saved("a.en", "Go.\nWell, hello!\nNA\n")
    assert list(ks.read_parallel(sources, write("a.ko", "가.\n안녕\nnull\n"))) == PAIRS


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TSV.replace("\n", "\tCC-BY, someone\n"), {}),
        (CSV, {}),
        (TSV.replace("\t", ";"), {}),
        ("sep=;\nsource;target\n" + TSV.replace("\t", ";"), {}),
        ("My phrases\n\n Source , Target \n" + CSV, {}),
        ("My phrases,\n Source ,Target\n" + CSV, {"columns": ("source", "target")}),
        ("Text,,Other\nQ,A,label\n" + CSV.replace("\n", ",0\n"), {}),
        ("".join(json.dumps({"id": 1, "target": t, "source": s}) + "\n" for s, t in PAIRS), {}),
        ("질문,답변\n" + CSV, {}),
        ("English words/sentences,Dutch words/sentences\n" + CSV, {}),
        ("left,right\n" + CSV, {"header": True}),
        ("left,right,label\n" + CSV.replace("\n", ",0\n"), {}),
        ("Q,A\n" + CSV.replace("NA,", "Q,A\nNA,"), {}),
        (TSV.replace("\t", "  "), {"delimiter": "  "}),
        ("".join(f'"{s}"\t"{t}"\n' for s, t in PAIRS), {}),
        ("".join(f"1\t{t}\t2\t{s}\n" for s, t in PAIRS), {"columns": (3, 1)}),
        ("".join(json.dumps(pair) + "\n" for pair in PAIRS), {}),
        (JSONL, {"columns": ("en", "ko")}),
    ],
)
def test_layouts(write, text, options):
    assert list(ks.read_table(write("pairs.txt", text), **options)) == PAIRS


@given(st.lists(st.tuples(*[st.text('a가 ,;"\n').map("x{}x".format)] * 2), min_size=1))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, pairs):
    buffer = io.StringIO()
    csv.writer(buffer).writerows([("source", "target"), *pairs])
    path = tmp_path_factory.mktemp("csv") / "pairs.csv"
    path.write_bytes(buffer.getvalue().encode())
    assert list(ks.read_table(path)) == pairs


@pytest.mark.parametrize("inside", ["\r", "\u2028", "\x85", "\t", "\x0c"])
def test_only_a_newline_ends_a_line(write, inside):
    corpus = ks.read_parallel(write("a", f"x{inside}y\nz\n"), write("b", "1\n2\n"))
    assert list(corpus) == [(f"x{inside}y", "1"), ("z", "2")]


@pytest.mark.parametrize("pair", [("aa", "a a"), ("koko", "ko ko"), ("dea", "de a")])
def test_a_first_word_and_its_sounds_are_no_header(write, pair):
    assert list(ks.read_table(write("a.tsv", "\t".join(pair) + "\n" + TSV))) == [pair, *PAIRS]


def test_a_quote_in_tsv_is_text(write):
    corpus = ks.read_table(write("a.tsv", '"Stop\t멈춰\n"Go."\t가.\nnow"\t지금\n'))
    assert corpus.sources == ['"Stop', '"Go."', 'now"']


def test_empty_sides_are_kept_with_their_lines(write):
    assert ks.read_parallel(write("a", "x\n\nz\n"), write("b", "1\n2\n\n")).targets == [
        "1",
        "2",
        "",
    ]
    corpus = ks.read_table(write("a.csv", 'Q,A\n"x\ny",1\n\nz,\n'))
    assert (corpus.targets, corpus.lines) == (["1", ""], [2, 5])


def test_a_line_without_its_separator_is_a_pair_with_an_empty_side(write):
    corpus = ks.read_table(ROOT / "tests" / "inputs" / "one_empty_target.txt")
    assert (len(corpus), corpus[3], corpus.lines[3]) == (5, ("vff", ""), 5)
    assert ks.read_table(write("a.csv", CSV * 4 + "alone\n"))[-1] == ("alone", "")


@pytest.mark.parametrize("text", ["-" * 30_000, "a" + "1" * 30_000 + "!"], ids=["dashes", "digits"])
def test_a_long_run_of_one_character_is_text(write, text):
    assert ks.read_table(write("a.tsv", f"{text}\t{text}\n" + TSV))[0] == (text, text)


@pytest.mark.parametrize("encoding", ["cp949", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(write, encoding):
    path = write("korean.tsv", TSV, encoding)
    with pytest.raises(ValueError, match=r"korean\.tsv.*`encoding`"):
        ks.read_table(path)
    assert list(ks.read_table(path, encoding=encoding)) == PAIRS


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.tsv", "1\tGo.\t7\t가.\n2\tHi.\t8\t안녕\n", {}, r"1: 'Go\.'.*`columns="),
        ("a.tsv", "s-1\tGo.\t가.\ns-2\tHi.\t안녕\n", {}, "column 0 looks like an id"),
        ("a.csv", "pair_id,en,ko\nxa,Go.,가.\n", {}, "column 0 looks like an id"),
        ("a.csv", "answer,question\nb,a\n", {}, "not the first two"),
        ("a.tsv", "a\tb\tc\n" * 3 + 'x\t"y\nz"\tc\n', {}, "line 4: a quoted cell goes on"),
        ("a.tsv", "Title\n1\tGo.\t가.\n2\tHi.\t안녕\n", {}, "column 0 looks like an id"),
        ("a.txt", "Go.\nWell, go.\nNo, stay.\n", {}, "holds no pairs, because it has one column"),
        ("a.txt", 'Go.\n"Go" on.\nNo, stay.\n' * 20, {}, "holds no pairs.*such as 'Go.'"),
        ("a.csv", CSV + "Oh, no,아니\n", {}, "line 4: 3 cells"),
        ("a.csv", CSV + '"open,x\nmore,y\n', {}, "line 4: not valid CSV"),
        ("a.txt", "a,b;c\nd;e,f\n", {}, "Choose with `delimiter`"),
        ("a.txt", "one\ntwo\n", {}, "one column"),
        ("a.csv", "Q,A\n" + CSV, {"columns": ("Q", "B")}, "no columns named 'B'.*1: 'A'"),
        ("a.tsv", TSV, {"columns": (0, 2)}, "no column 2"),
        ("a.tsv", TSV, {"columns": "ab"}, "two names"),
        ("a.tsv", TSV, {"encoding": "klingon"}, "unknown"),
        ("a.jsonl", JSONL + "{oops\n", {}, "line 4: not a JSON"),
        ("a.jsonl", JSONL + '{"en": "x", "ko": [1]}\n', {}, "line 4: column 'ko' holds"),
        ("a.jsonl", "", {}, "no pairs"),
        ("a.tsv.gz", gzip.compress(TSV.encode(), mtime=0)[:-9], {}, "not a whole gzip"),
    ],
)
def test_bad_tables(write, name, content, options, message):
    with pytest.raises(ValueError, match=message):
        ks.read_table(write(name, content), **options)


def test_bad_aligned_files(write):
    with pytest.raises(ValueError, match="has 3 lines and .* has 4"):
        ks.read_parallel(write("a", "1\n2\n3\n"), write("b", "1\n2\n3\n4\n"))
    with pytest.raises(ValueError, match="Cannot read nowhere"):
        ks.read_parallel("nowhere", "nowhere")


def test_a_huge_line_is_refused_without_being_read(write):
    path = write("huge.tsv.gz", gzip.compress(b"a\tb\n" + b"x" * 50_000_000, 1))
    tracemalloc.start()
    with pytest.raises(ValueError, match="line 2: longer than the limit of 100,000"):
        ks.read_table(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5_000_000
