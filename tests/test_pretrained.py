import json

import numpy as np
import pytest
from safetensors.numpy import save_file
from toys import FEW, PLAINEST, PLAINEST_FLAGS, animals, python, tiny_model, tsv

import kseq2seq as ks
from kseq2seq.presets import Settings, resolve

PIECES = ["[UNK]", "cat", "dog", "##s", "고양이", "1", "2", "3", "c", "a", "t", "##a", "##t", "##c"]
TABLE = np.random.default_rng(0).normal(size=(len(PIECES), 12)).astype(np.float32)


@pytest.fixture
def folder(tmp_path):
    """A pretrained model as Hugging Face stores one, with a WordPiece tokenizer."""
    (folder := tmp_path / "tiny-bert").mkdir()
    model = {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
        "vocab": {piece: index for index, piece in enumerate(PIECES)},
    }
    config = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    (folder / "tokenizer.json").write_text(json.dumps(config | {"model": model}))
    save_file({"bert.embeddings.word_embeddings.weight": TABLE}, folder / "model.safetensors")
    return folder


def test_a_token_gets_the_mean_of_its_pieces_and_angles_are_kept(folder):
    words = ks.WordTokenizer(["cat", "cats", "dog", "고양이", "zebra"])
    model = tiny_model(tokenizer=words, embedding_dim=3, **PLAINEST)
    before = model.source_embedding.embeddings.numpy()
    assert model.load_embeddings(folder) == 4
    table = model.source_embedding.embeddings.numpy()
    means = np.array([TABLE[1], TABLE[[1, 3]].mean(0), TABLE[2], TABLE[4]])
    centred = means - means.mean(0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(table[4:8] @ table[4:8].T, unit @ unit.T, atol=1e-4)
    assert np.array_equal(table[[0, 1, 2, 3, 8]], before[[0, 1, 2, 3, 8]])


@pytest.mark.parametrize("kind", [ks.SubwordTokenizer, ks.CharacterTokenizer])
@pytest.mark.parametrize("width", [2, 40])
def test_any_tokenizer_and_width(kind, width, folder):
    tokenizer = kind.train(["cat cats cat"] * 3, placeholders=True)
    model = tiny_model(tokenizer=tokenizer, embedding_dim=width, **PLAINEST)
    before = model.source_embedding.embeddings.numpy()
    count = model.load_embeddings(folder)
    table = model.source_embedding.embeddings.numpy()
    changed = np.flatnonzero((table != before).any(axis=1))
    assert len(changed) == count >= 4
    assert not set(changed) & set(tokenizer.placeholder_ids)
    np.testing.assert_allclose(np.linalg.norm(table[changed], axis=1), 1, atol=1e-5)


def test_train_reports_the_share_and_needs_the_vectors_only_once(folder, run, write, capsys):
    out = folder.parent / "run"
    settings = {"source_tokenizer": "word", "target_tokenizer": "word", "metric": "loss"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    command = [
        "train",
        write("pairs.tsv", tsv(FEW)),
        "--out",
        out,
        "--epochs=1",
        "--vectors",
        folder,
    ]
    assert ks.cli.main([*map(str, command), *flags, *PLAINEST_FLAGS]) == 0
    assert (
        "has vectors for 30% of the source tokens and 30% of the target" in capsys.readouterr().err
    )
    (folder / "model.safetensors").unlink()
    run(*command, *flags, *PLAINEST_FLAGS)


def test_with_vectors_a_small_corpus_gets_more_subwords_and_fewer_passes():
    corpus = animals(300)
    plain, started = (
        resolve(
            Settings(vectors=name, batch_size=50, steps_per_epoch=100), "translation", corpus, 5_000
        )
        for name in (None, "a/model")
    )
    assert started.vocabulary_size > 2 * plain.vocabulary_size
    assert (plain.epochs, started.epochs) == (52, 29)  # An epoch is one pass here.
    assert (plain.embedding_rate, plain.subword_dropout) == (1, 0)
    assert (started.embedding_rate, started.subword_dropout) == (0.2, 0.15)


def test_a_folder_that_is_no_model_is_named(folder):
    model = tiny_model(**PLAINEST)
    (folder / "model.safetensors").write_text("damaged")
    with pytest.raises(ValueError, match=r"Cannot read the model .*tiny-bert"):
        model.load_embeddings(folder)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=r"has no tokenizer\.json"):
        model.load_embeddings(folder)


def test_offline_a_name_gives_one_message(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(ValueError, match="nobody/nothing is no file or folder here"):
        tiny_model(**PLAINEST).load_embeddings("nobody/nothing")


@pytest.mark.slow
def test_a_multilingual_model_puts_translations_close_together():
    script = """
import sys, kseq2seq as ks
words = ks.WordTokenizer("cat school water book 고양이 학교 물 책".split())
model = ks.Seq2Seq(ks.Encoder(8), ks.Decoder(8), words, embedding_dim=4)
model.load_embeddings("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
table = model.source_embedding.embeddings.numpy()[4:]
print((table[:4] @ table[4:].T).argmax(1).tolist(), "torch" in sys.modules)
"""
    assert python("-c", script).stdout.strip() == "[0, 1, 2, 3] False"
