"""Joint n-grams rank the beam where that helps, and stay as private as the training pairs."""

import random
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from toys import NOUNS, NUMBERS, tiny_model, verbs

import kseq2seq as ks
from kseq2seq.common.progress import Progress
from kseq2seq.engines.portable_folder import read_translator
from kseq2seq.export.exporter import export, ships_ngrams
from kseq2seq.folder import RunFolder
from kseq2seq.text.tokenizer import EOS
from kseq2seq.tool.runs.additions import in_folder, write_rankers
from kseq2seq.tool.runs.finishing import Finisher
from kseq2seq.tool.runs.planning import plan
from kseq2seq.tool.runs.presets import resolve
from kseq2seq.translator.engine import Output
from kseq2seq.translator.ngrams import JointNgrams
from kseq2seq.translator.ranking import rankers_for
from kseq2seq.translator.translator import Translator
from kseq2seq.translator.tuning import Listing, NgramRanking

ENDINGS = ["", "m", "ta", "ken", "lis"]


def stressed(word, place):
    return word[:place] + word[place].upper() + word[place + 1 :]


def dictionary():
    """Each stem has its stress on one of its two vowels. One of its forms is held out."""
    draw, train, valid = random.Random(0), {}, {}
    for stem in NOUNS[::2]:
        place, held_out = draw.choice([1, 3]), draw.choice(ENDINGS)
        for ending in ENDINGS:
            (valid if ending == held_out else train)[stem + ending] = stressed(stem + ending, place)
    return (ks.Corpus(pairs.keys(), pairs.values()) for pairs in (train, valid))


TRAIN, VALID = dictionary()
LETTERS = ks.CharacterTokenizer(sorted(set("".join(TRAIN.sources + TRAIN.targets))))


class GuessingEngine:
    """Offers both stresses. It prefers the right one for this `share` of the words."""

    threads = 1

    def __init__(self, share):
        draw = random.Random(1)
        self.preferred = {word: (right, draw.random() < share) for word, right in VALID}

    def batch_size(self, *_):
        return 64

    def search(self, sources, options, *_):
        beams = []
        for word in LETTERS.plain.to_texts(sources[0]):
            right, is_preferred = self.preferred[word]
            texts = sorted({stressed(word, 1), stressed(word, 3)}, key=right.__ne__)
            rows = LETTERS.plain.to_ids(texts if is_preferred else texts[::-1])
            scale = (len(word) + 1) ** options.length_penalty
            beam = [Output(np.append(x, EOS), (-0.4 - 1.2 * n) / scale) for n, x in enumerate(rows)]
            beams.append(beam[: options.n_best])
        return beams

    def score(self, sources, labels):
        return np.zeros(labels.shape), None


def finished(share, ngrams=None, listing=None):
    card = replace(tiny_model(tokenizer=LETTERS).translator.card, has_attention=False)
    pairs = (Translator.pairs[0].after(TRAIN),)
    model = SimpleNamespace(translator=Translator(card, GuessingEngine(share), pairs=pairs))
    planned = plan(TRAIN, "words", VALID, {}).changed(ngrams=ngrams)
    return Finisher(planned, Progress(None)).finished([model], model, None, listing)[0].translator


def test_what_the_network_forgets_the_ngrams_remember():
    translator = finished(share=0.7)
    assert translator.own_tuning.scores["model"] > 25
    assert translator.tuning.scores["model"] < 8
    best = [found[0] for found in translator.search(VALID.sources, verbose=False)]
    are_right = [x.text == target for x, target in zip(best, VALID.targets, strict=True)]
    assert 100 * (1 - np.mean(are_right)) == pytest.approx(translator.tuning.scores["model"])
    assert np.mean([x.confidence for x in best]) == pytest.approx(np.mean(are_right), abs=0.02)
    assert [x.text for x in best] == translator.translate(VALID.sources, batch_size=7)


def test_without_a_gain_they_are_left_out_unless_they_are_asked_for():
    assert finished(share=1).ngrams is None
    assert finished(share=1, ngrams=True).ngrams
    assert finished(share=0.7, ngrams=False).ngrams is None


def test_the_word_lists_weight_is_fitted_with_theirs():
    misleading = SimpleNamespace(bonus=lambda text: 0.0 if text in VALID.targets else 2.0)
    translator = finished(share=0.7, listing=Listing(misleading))
    assert translator.ranker_weights["word list"] < 0 < translator.ranker_weights["n-grams"]
    assert translator.listing.tuning.scores["model"] > 25  # An export without n-grams has this.


def test_they_are_tried_for_many_words_and_refused_for_sentences():
    assert [resolve({}, "g2p", TRAIN, size).ngrams for size in (800, 8000)] == [False, None]
    assert resolve({}, "translation", NUMBERS, 8000).ngrams is False
    with pytest.raises(ValueError, match="`ngrams`.*does not rank sentences"):
        resolve({"ngrams": True}, "translation", NUMBERS, 8000)


@pytest.fixture
def folder(inflector, inflector_folder, tmp_path):
    """A copy of the inflector's, with n-grams that plainly change the outputs."""
    folder, pairs = RunFolder(shutil.copytree(inflector_folder, tmp_path / "run")), verbs(50)
    plain = inflector.translator
    ids = plain.source_tokenizer.to_ids(pairs.sources), plain.target_tokenizer.to_ids(pairs.targets)
    tuning = replace(plain.tuning, scores=plain.tuning.scores | {"model": 43.2})
    weights = {"forward": 0.1, "n-grams": -1.0, "length": 0.0}
    ngrams = NgramRanking(JointNgrams.counted([*zip(*ids, strict=True)]), tuning, weights)
    write_rankers(folder, replace(plain, ngrams=ngrams))
    return folder


def test_only_an_export_with_all_the_pairs_has_them(inflector, folder, tmp_path):
    assert folder.ngrams.stat().st_mode & 0o077 == 0
    ranked, sources = in_folder(inflector.translator, folder), verbs(8, seed=7).sources
    pairs, out = ranked.training_pairs, tmp_path / "export"
    assert ranked.translate(sources) != inflector.translate(sources)
    assert ships_ngrams(ranked, "litert", {"memory": pairs})
    for format, memory in [("onnx", pairs[1:]), ("web", pairs), ("tf_saved_model", pairs)]:
        assert not ships_ngrams(ranked, format, {"memory": memory})
    assert not ships_ngrams(replace(ranked, pairs=Translator.pairs), "onnx", {"memory": pairs})

    for memory, like in [(pairs, ranked), (None, inflector)]:  # The second replaces the first.
        export(ranked, out, "onnx", memory=memory)
        readme, has_them = (out / "README.md").read_text(), like is ranked
        assert ("**43.2**" in readme) == ("n-gram model" in readme) == has_them
        assert (out / "ngrams.npz").exists() == has_them
        found, wanted = (each.search(sources) for each in (read_translator(out), like))
        assert [x.text for [x] in found] == [x.text for [x] in wanted]
        assert [x.confidence for [x] in found] == pytest.approx(
            [x.confidence for [x] in wanted], abs=1e-3
        )


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_a_damaged_file_is_named(inflector, folder, kept):
    folder.ngrams.write_bytes(folder.ngrams.read_bytes()[:kept])
    with pytest.raises(ValueError, match="ngrams.npz is damaged"):
        in_folder(inflector.translator, folder)


def test_a_further_ranker_needs_only_to_be_listed(monkeypatch):
    def with_one_more(*parts):
        indifferent = lambda found: [[0.0] * len(beam) for beam in found.outputs]  # noqa: E731
        return rankers_for(*parts) | {"indifferent": indifferent}

    monkeypatch.setattr("kseq2seq.translator.translator.rankers_for", with_one_more)
    translator = finished(share=0.7)
    assert translator.ranker_weights["indifferent"] == 0.5
    assert translator.tuning.scores["model"] < 8
