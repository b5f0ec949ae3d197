import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from safetensors.numpy import save, save_file
from toys import FEW, PLAINEST, PLAINEST_FLAGS, animals, python, tiny_model, tsv

import kseq2seq as ks
from kseq2seq.data.pretrained import _pieces_of_tokens, pretrained_vectors
from kseq2seq.tool.cli import main
from kseq2seq.tool.runs.presets import resolve

PIECES = ["[UNK]", "cat", "dog", "##s", "고양이", "1", "2", "3", "c", "a", "t", "##a", "##t", "##c"]
TABLE = np.random.default_rng(0).normal(size=(len(PIECES), 12)).astype(np.float32)
TABLE_NAME = "bert.embeddings.word_embeddings.weight"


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
    save_file({TABLE_NAME: TABLE}, folder / "model.safetensors")
    return folder


def subwords(*tokens):
    """As much of a subword tokenizer as the reader looks at."""
    return SimpleNamespace(vocabulary=list(tokens), first_text_id=0)


def vectors(name):
    found = pretrained_vectors(name, subwords("▁cat", "▁dog", "s", "▁고양이"), np.zeros((4, 3)))
    return np.array([*found.values()])


def pieces(config, tokens):
    """For each of these tokens of ours that is found, the names of its pieces."""
    vocabulary = config["model"]["vocab"]
    is_list = isinstance(vocabulary, list)
    names = (
        dict(enumerate(p for p, _ in vocabulary))
        if is_list
        else {i: p for p, i in vocabulary.items()}
    )
    theirs = tokenizers.Tokenizer.from_str(
        json.dumps({"version": "1.0", "added_tokens": []} | config)
    )
    found = _pieces_of_tokens(subwords(*tokens), theirs)
    return {tokens[index]: " ".join(names[i] for i in ids) for index, ids in found.items()}


def numbered(names):
    return {name: index for index, name in enumerate(names.split())}


def test_wordpiece_gives_plain_rows_to_chinese_characters_and_punctuation():
    config = {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "strip_accents": None,
            "lowercase": True,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": numbered("[UNK] 0 0s 1 猫 ##猫 ' ##' s ##s cat ##cat dog"),
        },
    }
    assert pieces(config, ["猫", "▁猫", "'s", "s", "▁Cats", "cat", "dog", "▁zebra"]) == {
        "猫": "猫",
        "▁猫": "猫",
        "'s": "' s",
        "s": "##s",  # Although it merges with the first character that is put before it.
        "▁Cats": "cat ##s",
        "cat": "##cat",
        "dog": "dog",  # It can only start a word.
    }


def test_byte_level_pieces_are_bytes_and_loose_ones_are_not_found():
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    # Such a model writes each byte as a character. "ä" is "Ã¤", and the key "ä" is the byte E4.
    letters = [*map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)])]
    merges = ["Ã ¤", "c h", "e n", "ch en", "Ġ M"]
    names = " ".join([*letters, *(merge.replace(" ", "") for merge in merges)])
    model = {"type": "BPE", "vocab": numbered(names), "merges": merges}
    config = {"pre_tokenizer": byte_level, "decoder": byte_level, "model": model}
    assert pieces(config, ["ädchen", "▁Mä", "▁Öl", "▁고양이", "猫", "▁고양이."]) == {
        "ädchen": "Ã¤ d chen",
        "▁Mä": "ĠM Ã¤",
        "▁Öl": "Ġ Ã ĸ l",
    }


def test_sentencepiece_gives_its_likeliest_pieces_and_not_the_longest():
    scores = {"<unk>": 0, "▁": -3, "▁0": -3, "▁ing": -3, "ing": -3, "ings": -20, "s": -3}
    scores |= dict.fromkeys("0ing", -9)
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    model = {"type": "Unigram", "unk_id": 0, "vocab": [*scores.items()]}
    config = {"pre_tokenizer": metaspace, "decoder": metaspace, "model": model}
    assert pieces(config, ["ings", "▁ings", "猫s", "▁"]) == {"ings": "ing s", "▁ings": "▁ing s"}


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
    assert main([*map(str, command), *flags, *PLAINEST_FLAGS]) == 0
    assert (
        "has vectors for 30% of the source tokens and 30% of the target" in capsys.readouterr().err
    )
    (folder / "model.safetensors").unlink()
    run(*command, *flags, *PLAINEST_FLAGS)


def test_with_vectors_a_small_corpus_gets_more_subwords_and_fewer_passes():
    corpus = animals(300)
    plain, started = (
        resolve({"batch_size": 50, "steps_per_epoch": 100, **given}, "translation", corpus, 5_000)
        for given in ({}, {"vectors": "a/model"})
    )
    assert started.vocabulary_size > 2 * plain.vocabulary_size
    assert (plain.epochs, started.epochs) == (52, 37)  # An epoch is one pass here.
    assert (plain.embedding_rate, plain.subword_dropout) == (1, 0)
    assert (started.embedding_rate, started.subword_dropout) == (0.2, 0.15)


def test_a_folder_that_is_no_model_is_named(folder):
    model = tiny_model(**PLAINEST)
    (folder / "model.safetensors").write_text("damaged")
    with pytest.raises(ValueError, match=r"Cannot read the model.*tiny-bert"):
        model.load_embeddings(folder)
    (folder / "tokenizer.json").unlink()
    with pytest.raises(ValueError, match=r"has no tokenizer\.json"):
        model.load_embeddings(folder)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_table_of_16_bits_is_read_and_one_with_nan_is_refused(dtype, folder):
    rounded = TABLE.astype(dtype)
    save_file({TABLE_NAME: rounded.astype(np.float32)}, folder / "model.safetensors")
    expected = vectors(folder)
    rounded[0] = np.nan  # None of our tokens needs this row.
    save_file({TABLE_NAME: rounded}, folder / "model.safetensors")
    np.testing.assert_array_equal(vectors(folder), expected)
    rounded[2, 5] = np.nan
    save_file({TABLE_NAME: rounded}, folder / "model.safetensors")
    with pytest.raises(ValueError, match=r"row 2 of its table .* holds NaN"):
        vectors(folder)


@pytest.fixture
def hub(folder, monkeypatch, tmp_path):
    """A stand-in for Hugging Face on this machine. It has one model, made of `hub.files`."""
    files = {"tokenizer.json": (folder / "tokenizer.json").read_bytes()}
    hub = SimpleNamespace(files=files, downloaded=[], refusal=None)

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = self.path.rpartition("/")[2]
            content = files.get(file, b"")
            status, code = hub.refusal or ((200, "") if content else (404, "EntryNotFound"))
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return file, content

        def do_GET(self):
            file, content = self.do_HEAD()
            if file.endswith(".safetensors") and "Range" not in self.headers:
                hub.downloaded.append(file)
            self.wfile.write(content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        yield hub
        server.shutdown()


def test_only_the_shard_with_the_table_is_downloaded_and_then_serves_offline(
    hub, folder, monkeypatch
):
    shards = {"lm_head.weight": "model-1.safetensors", TABLE_NAME: "model-2.safetensors"}
    hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
    hub.files["model-1.safetensors"] = save({"lm_head.weight": TABLE**2})
    hub.files["model-2.safetensors"] = save({TABLE_NAME: TABLE})
    expected = vectors(folder)
    np.testing.assert_array_equal(vectors("owner/model"), expected)
    assert hub.downloaded == ["model-2.safetensors"]
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    np.testing.assert_array_equal(vectors("owner/model"), expected)

    (folder / "model.safetensors").unlink()
    for shard in shards.values():
        (folder / shard).write_bytes(hub.files[shard])
    np.testing.assert_array_equal(vectors(folder), expected)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("pytorch_model.bin", b"pickled", r"no weights in the safetensors format.*`\.bin`"),
        ("model.safetensors", save({"odd.weight": TABLE}), r"no table .* include odd\.weight"),
    ],
    ids=["bin", "unknown name"],
)
def test_weights_of_no_use_are_refused_before_their_download(file, content, cause, hub, folder):
    (folder / "model.safetensors").unlink()
    (folder / file).write_bytes(content)
    hub.files[file] = content
    for name in (folder, "owner/model"):
        with pytest.raises(ValueError, match=cause):
            vectors(name)
    assert not hub.downloaded


@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ((401, "GatedRepo"), "is a gated model"),
        ((404, "RepoNotFound"), "no public model"),
        ((404, "EntryNotFound"), "has no tokenizer.json"),
    ],
)
def test_a_refusal_by_the_hub_gives_its_cause(refusal, cause, hub):
    hub.refusal = refusal
    with pytest.raises(ValueError, match=cause):
        vectors("owner/model")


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("google-bert/bert-base-multilingual-cased", {"猫": "猫", "'s": "' s", "ing": "##ing"}),
        ("FacebookAI/roberta-base", {"ädchen": "Ã¤ d chen", "▁cat": "Ġcat", "▁고양이": None}),
        ("FacebookAI/xlm-roberta-base", {"猫": "猫", "ing": "ing", "▁cats": "▁cat s"}),
    ],
)
def test_the_pieces_of_real_tokenizers(name, expected):
    with open(hf_hub_download(name, "tokenizer.json"), encoding="utf-8") as file:
        found = pieces(json.load(file), [*expected])
    assert {token: found.get(token) for token in expected} == expected
