import numpy as np
import pytest
from nltk.translate import AlignedSent, IBMModel1
from toys import FEW, animals, built_search

from kseq2seq.data.alignment import learn_lexicon

TEST = animals(12, seed=5)


def test_the_lexicon_is_nltks_ibm_model_1():
    random = np.random.default_rng(0)  # nltk miscounts a repeated target token, so there is none.
    pairs = [(random.integers(4, 9, 3), random.permutation(np.arange(4, 9))[:2]) for _ in range(20)]
    table = IBMModel1([AlignedSent([*t], [*s]) for s, t in pairs], 5).translation_table
    sources, targets, counts = learn_lexicon(pairs)
    expected = [
        table[target][source or None] for source, target in zip(sources, targets, strict=True)
    ]
    assert counts / np.bincount(sources, counts)[sources] == pytest.approx(expected, abs=1e-6)


def test_it_agrees_with_exact_search_whatever_its_neighbours(namer):
    texts = [*TEST.sources, "the Kim sees the 고양이.", "", "the " * 20]
    together = namer.search(texts, fast=True, verbose=False)
    alone = namer.search(texts, fast=True, batch_size=1, verbose=False)
    assert [best.text for [best] in together] == [best.text for [best] in alone]
    assert [b.score for [b] in together] == pytest.approx([b.score for [b] in alone], abs=1e-4)
    assert [best.text for [best] in together[:12]] == namer.translate(TEST.sources)


def test_it_stops_sooner(trained):
    def steps(fast):
        search, state = built_search(trained, ["1 2 3"], fast=fast)
        return search.run(search.start(state)).prefixes.shape[-1]

    assert steps(fast=True) <= 5
    assert steps(fast=True) <= steps(fast=False)
    assert trained.translate(FEW.sources, fast=True) == trained.translate(FEW.sources)


def test_what_keeps_no_beam_refuses_it(trained):
    for call in (
        lambda: trained.sample("1", fast=True),
        lambda: trained.translate("1", fast=True, mbr_samples=4),
        lambda: trained.search("1", fast=True, exhaustive=True),
    ):
        with pytest.raises(ValueError, match="`fast` does not apply"):
            call()
