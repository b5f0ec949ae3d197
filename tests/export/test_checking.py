"""An export compares itself with `translate`, and is refused if they differ."""

import itertools
import random

import pytest
import tensorflow as tf

import kseq2seq as ks
from kseq2seq.data.tokenizers import TOKENIZERS
from kseq2seq.export import exporter
from kseq2seq.layers.attention import ATTENTIONS
from kseq2seq.layers.cells import CELLS

KOREAN, ENGLISH = (
    ["고양이가 잔다", "개가 뛴다", "새가 난다"],
    ["the cat naps", "a dog runs", "birds fly"],
)


def drawn_models():
    """Every pair of tokenizers and every attention, in a seeded order, with any cell."""
    draw = random.Random(0)
    attentions = draw.sample([*ATTENTIONS, None], len(ATTENTIONS) + 1)
    for kinds, attention in zip(itertools.product(TOKENIZERS, repeat=2), attentions, strict=True):
        case = *kinds, attention, draw.choice([*CELLS])
        for format in ("tf_saved_model", "onnx", "litert"):
            is_quick = (*kinds, format) == ("subword", "subword", "tf_saved_model")
            yield pytest.param(*case, format, marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize(("source", "target", "attention", "cell", "format"), [*drawn_models()])
def test_every_kind_of_model_passes_the_check(
    source, target, attention, cell, format, tmp_path, last_steps, users_defaults, monkeypatch
):
    tokenizers = TOKENIZERS[source].train(KOREAN), TOKENIZERS[target].train(ENGLISH)
    parts = ks.Encoder(8, cell=cell), ks.Decoder(8, cell=cell, attention=attention)
    model, check, tried = (
        ks.Seq2Seq(*parts, *tokenizers, embedding_dim=8),
        exporter.check_export,
        [],
    )

    def watched(translator, options, exported, *int8):
        check(
            translator,
            options,
            lambda texts: tried.append(exported(texts + KOREAN)) or tried[0][:-3],
        )

    monkeypatch.setattr(exporter, "check_export", watched)
    model.export(tmp_path, format, verbose=False)
    assert tried[0][-3:] == model.translate(KOREAN, verbose=False)


@pytest.mark.slow
def test_two_saved_models_in_one_process_keep_their_own_subwords(tmp_path):
    models = [
        ks.Seq2Seq(ks.Encoder(8), ks.Decoder(8), ks.SubwordTokenizer.train(texts), embedding_dim=8)
        for texts in (KOREAN, ENGLISH)
    ]
    for name, model in zip("ab", models, strict=True):
        model.export(tmp_path / name)
    for model, served in zip(
        models, [tf.saved_model.load(tmp_path / x) for x in "ab"], strict=True
    ):
        outputs = [text.decode() for text in served.serve(KOREAN + ENGLISH)["text"].numpy()]
        assert outputs == model.translate(KOREAN + ENGLISH, verbose=False)


@pytest.mark.parametrize("int8", [False, True])
def test_an_export_that_writes_something_else_is_refused(
    int8, trained, tmp_path, last_steps, monkeypatch
):
    def with_shifted_vocabulary(translator, folder, *arguments, **options):
        write_card(translator, folder, *arguments, **options)
        head, digits, tail = (folder / "text.json").read_text().rpartition('"0","1","2","3","4"')
        assert digits
        (folder / "text.json").write_text(head + '"1","2","3","4","0"' + tail)

    write_card = exporter.write_card
    monkeypatch.setattr(exporter, "write_card", with_shifted_vocabulary)
    with pytest.raises(ValueError, match="does not match the model: for '.' the model writes"):
        trained.export(tmp_path / "out", "onnx", int8=int8)
    assert not list(tmp_path.iterdir())


def test_an_export_that_fails_to_run_is_refused(trained, tmp_path, last_steps, monkeypatch):
    monkeypatch.setattr(exporter, "write_saved_model", lambda *_: None)
    with pytest.raises(ValueError, match="does not match the model: it fails with OSError"):
        trained.export(tmp_path / "out")
    assert not list(tmp_path.iterdir())
