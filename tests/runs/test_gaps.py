"""Validation pairs of paradigms match the job that the table's blanks show."""

import pytest

import kseq2seq as ks
from kseq2seq.pairs.gaps import draw_new_words, job_notice
from kseq2seq.tool.runs.planning import split_off


def paradigms(is_blank):
    cells = [(word, cell) for word in range(30) for cell in range(6)]
    sources = [f"word{word}\tT{cell}" for word, cell in cells]
    return ks.Corpus(sources, ["" if is_blank(*cell) else "form" for cell in cells])


@pytest.mark.parametrize("is_blank", [lambda word, cell: word < 5, lambda word, cell: False])
def test_whole_words_are_held_out_for_inflecting_new_ones(is_blank):
    corpus = paradigms(is_blank)
    held_out = split_off(corpus, "words", seed=0)
    assert len(held_out.filled()) == 6 * len({x.split()[0] for x in held_out.sources}) > 6
    assert "for new words: for 0%" in job_notice(held_out, corpus.without(held_out))


def test_single_cells_serve_for_gaps_and_for_words_with_few_forms():
    corpus = paradigms(lambda word, cell: cell == word % 6)
    assert draw_new_words(corpus, 18, seed=0) is None
    assert "for filling gaps" in ks.inspect(corpus, tags=True)["notices"][-1]
    few = paradigms(lambda word, cell: cell > 1).filled()
    assert (draw_new_words(few, 18, seed=0), job_notice(few, few)) == (None, None)
