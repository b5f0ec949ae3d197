import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kseq2seq as ks


def corpus_of(sources):
    return ks.Corpus(map(str, sources), map(str, range(len(sources))))


@given(st.lists(st.integers(0, 30), max_size=60), st.integers(0, 9))
def test_split_keeps_every_pair_and_equal_sources_together(repeats, seed):
    corpus = corpus_of([*range(30), *repeats])
    parts = corpus.split(valid=0.2, test=5, seed=seed)
    assert sorted(pair for part in parts for pair in part) == sorted(corpus)
    assert sum(len(set(part.sources)) for part in parts) == len(set(corpus.sources))
    assert parts == corpus.split(valid=0.2, test=5, seed=seed)


def test_split_sizes_are_counts_or_fractions():
    corpus = corpus_of(range(100))
    assert [*map(len, corpus.split(valid=7, test=0.2))] == [73, 7, 20]
    assert corpus.split(seed=1).valid != corpus.split(seed=2).valid


def test_references_join_composed_and_decomposed_sources():
    corpus = ks.Corpus(["한", "b", unicodedata.normalize("NFD", "한")], ["1", "2", "3"])
    assert corpus.references() == (["한", "b"], [["1", "3"], ["2"]])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: ks.Corpus(["a"], ["b", "c"]), "1 `sources` and 2 `targets`"),
        (lambda: ks.Corpus("ab", "cd"), "list of str"),
        (lambda: ks.Corpus(["a", None], ["b", "c"]), r"sources\[1\]"),
        (lambda: ks.Corpus(["a", "b"], ["c", np.nan]), r"targets\[1\]` is missing.*dropna"),
        (lambda: ks.Corpus(np.array([b"a"]), ["b"]), r"sources\[0\]` must be a str"),
        (lambda: ks.Corpus(np.array([["a", "b"]]), ["c"]), r"one column.*\(1, 2\)"),
        (lambda: ks.Corpus(["a\ud83d"], ["b"]), r"sources\[0\]` holds half of a character"),
        (lambda: corpus_of(range(4)).split(valid=2, test=2), "leave none"),
        (lambda: corpus_of(range(4)).split(valid=1.5), "`valid`"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_an_index_gives_a_pair_and_a_slice_a_corpus(write):
    corpus = ks.read_table(write("a.tsv", "Q\tA\na\tx\n\nb\ty\nc\tz\n"))
    assert (corpus[0], corpus[-1], corpus[np.int64(1)]) == (("a", "x"), ("c", "z"), ("b", "y"))
    assert corpus[1:] == ks.Corpus(["b", "c"], ["y", "z"])
    assert (corpus[::-2].lines, corpus[1:].origin) == ([5, 2], corpus.origin)
    with pytest.raises(IndexError):
        corpus[3]


def test_a_sum_holds_the_pairs_and_files_of_both(write):
    paths = write("a.tsv", "Q\tA\na\tx\n"), write("b.csv", "Q,A\n\nb,y\n")
    first, second = map(ks.read_table, paths)
    both = first + second
    assert (list(both), both.lines) == ([("a", "x"), ("b", "y")], [2, 3])
    assert both.origin == f"{first.origin} and {second.origin}"
    assert (both.reading["files"], both.reading["columns"]) == ([*map(str, paths)], [0, 1])
    assert "delimiter" not in both.reading
    assert (first[:1] + first[1:]).reading == first.reading
    assert list((corpus_of("ab") + corpus_of("c")).lines) == [1, 2, 3]
    with pytest.raises(TypeError):
        first + [("b", "y")]


@pytest.mark.parametrize("dtype", [str, object, np.dtypes.StringDType()])
def test_arrays_become_plain_strings(dtype):
    corpus = ks.Corpus(np.array(["a", "가"], dtype), np.array(["b", "nan"], dtype))
    assert list(corpus) == [("a", "b"), ("가", "nan")]
    assert {type(text) for pair in corpus for text in pair} == {str}


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_pandas_columns_are_taken_by_position(dtype):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame({"x": ["a", None], "y": ["b", "c"]}, index=[7, 3], dtype=dtype)
    with pytest.raises(ValueError, match=r"sources\[1\]` is missing.*dropna"):
        ks.Corpus(frame.x, frame.y)
    with pytest.raises(ValueError, match="one column"):
        ks.Corpus(frame[["x"]], frame[["y"]])
    assert list(ks.Corpus(frame.dropna().x, frame.dropna().y)) == [("a", "b")]


def test_a_corpus_made_in_memory_knows_only_whether_it_is_swapped():
    corpus = corpus_of("ab")
    assert corpus.swap().reading == {"swapped": True}
    assert (corpus.reading, corpus.notes) == ({"swapped": False}, ())
    assert corpus.swap().swap().reading == corpus.reading
