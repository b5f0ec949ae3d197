"""No rare word, address or number can be read out of a file that is meant to be handed over."""

import base64
import io
import re
import unicodedata
import zipfile
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from released import FORMAT_2
from toys import PLAINEST, PLAINEST_SETTINGS, ROOT, animals, tiny_model

import kseq2seq as ks
from kseq2seq.training.migrations import subwords_of_format_2

SECRETS = [
    *("zelda", "quorrin", "clinic.example", "Vexmoor", "sarcoidosis", "plumtangofrost"),
    *("secretplan", "Tolbrandt", "김탁구", "010-5550-1234"),
]


def layers_of(content):
    """The bytes, and all that they hold as an archive, in base64, deflated or in JSON's escapes."""
    yield content
    yield re.sub(
        rb"\\u([0-9a-f]{4})", lambda m: chr(int(m[1], 16)).encode(errors="ignore"), content
    )
    if zipfile.is_zipfile(io.BytesIO(content)):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for name in archive.namelist():
                yield from layers_of(archive.read(name))
    for encoded in re.findall(rb'"([A-Za-z0-9+/]{40,}=*)"', content):
        yield from layers_of(base64.b64decode(encoded + b"=="))
    with suppress(zlib.error):
        yield from layers_of(zlib.decompress(content))


def found_in(path, secrets):
    files = [path] if path.is_file() else filter(lambda each: each.is_file(), path.rglob("*"))
    layers = [layer.lower() for file in files for layer in layers_of(file.read_bytes())]

    def forms(secret):
        return (unicodedata.normalize(form, secret).lower().encode() for form in ("NFC", "NFD"))

    return [s for s in secrets if any(form in layer for form in forms(s) for layer in layers)]


def shipped(model, folder):
    model.save(folder / "model.keras")
    model.export(folder / "serving", verbose=False)
    model.export(folder / "lite", "litert", verbose=False)
    return folder


def test_the_folder_is_private_and_what_is_shipped_is_not(tmp_path):
    corpus = ks.read_table(ROOT / "tests" / "inputs" / "one_off_secrets.tsv")
    corpus += ks.Corpus(
        ["Call 김탁구 on 010-5550-1234."] * 9, ["Appelez 김탁구: 010-5550-1234."] * 9
    )
    options = {"epochs": 1, "metric": "loss", "vocabulary_size": 5000, "placeholders": True}
    ks.train(
        corpus, run := tmp_path / "run", valid=corpus[:2], verbose=0, **options, **PLAINEST_SETTINGS
    )
    assert found_in(run, SECRETS) == SECRETS
    assert (run / "trained_on.jsonl").stat().st_mode & 0o077 == 0
    (out := tmp_path / "out").mkdir()
    assert found_in(shipped(ks.load(run), out), [*SECRETS, "manteau"]) == ["manteau"]
    assert found_in(run / "model.keras", SECRETS) == []

    guesses = ["The PIN is 4821.", "The PIN is 4822."]
    assert ks.load(run).has_trained_on(guesses) == [True, False]
    assert ks.load(run / "model.keras").has_trained_on(guesses) == [False, False]


@given(
    st.from_regex(r"[A-Z]?[c-z]{7,12}|[0-9]{6}|[c-z]{6}@[c-z]{6}\.org|[가-힣]{3}", fullmatch=True),
    st.sampled_from(["{}", "the {} sees the bana.", "{0} {0} {0} {0} {0} {0}", "({}에게)"]),
    st.sampled_from(["NFC", "NFD"]),
)
def test_a_planted_secret_is_in_neither_vocabulary_nor_placeholders(secret, frame, normalization):
    planted = ks.Corpus([frame.format(secret)] * 2, [f"{secret} sees.", f"{secret} sekil."])
    corpus = animals(40) + planted
    tokenizer = ks.SubwordTokenizer.train(
        corpus.sources + corpus.targets, placeholders=True, normalization=normalization
    )
    held = [*tokenizer.vocabulary, *ks.Placeholders.for_names(corpus).known]
    text = unicodedata.normalize("NFC", " ".join(held)).lower()
    assert [part for part in secret.lower().split("@") if part in text] == []
    assert {"▁sees", "sees"} <= set(held)


@given(st.lists(st.text("ab가 ", min_size=1, max_size=12).map("a{}".format), min_size=1))
def test_exactly_the_subwords_of_five_different_texts_are_kept(texts):
    whole, pruned = subwords_of_format_2(texts), ks.SubwordTokenizer.train(texts)
    spelled = {"▁" + "▁".join(text.split()) for text in texts}
    assert pruned.vocabulary[260:] == [
        token
        for token in whole.vocabulary[260:]
        if len(token) == 1 or sum(token in text for text in spelled) >= 5
    ]


def test_saving_or_exporting_a_model_of_format_2_again_removes_its_rare_words(tmp_path):
    old = FORMAT_2 / "placeholders.keras"
    assert {"Vexmoor", "sarcoidosis", "quorrin"} <= set(found_in(old, SECRETS))
    assert found_in(shipped(ks.load(old), tmp_path), SECRETS) == []
    again = ks.load(tmp_path / "model.keras")
    assert again.has_trained_on(["The PIN is 4821."]) == [False]
    assert again.translate("the iPhone sees the bana.") == "anabx sees iPhone."


@pytest.mark.parametrize("kind", [ks.WordTokenizer, ks.CharacterTokenizer])
def test_a_model_remembers_the_pairs_of_each_fit_once(kind):
    first, second = animals(3), animals(3, seed=1)
    model = tiny_model(tokenizer=kind.train(first.sources + first.targets), **PLAINEST)
    model.compile()
    for corpus in (first, second, first):
        model.fit(corpus, epochs=0, verbose=0)
    assert model.training_pairs == second + first
