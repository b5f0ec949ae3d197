"""Opens a folder of converted graphs: an export, or the cache of a training folder.

`export/description.py` has written its `text.json`.
"""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kseq2seq.engines.bans import Bans
from kseq2seq.engines.portable_engine import PortableEngine
from kseq2seq.engines.runtimes import RUNTIMES
from kseq2seq.text.placeholders import Placeholders
from kseq2seq.text.tokenizer import PlainTokenizer
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.card import Card
from kseq2seq.translator.statistics import Statistics
from kseq2seq.translator.translator import Translator
from kseq2seq.translator.tuning import Listing, NgramRanking, Tuning

NGRAMS_FILE = "ngrams.npz"


def read_translator(folder: str | Path) -> Translator:
    """The folder's translator, with any word list, n-grams and memory that it was made with."""
    text = json.loads(Path(folder, "text.json").read_bytes())
    if "custom" in (text["source"]["kind"], text["target"]["kind"]):
        raise ValueError("This model has a tokenizer of its own, which translate.py lacks.")
    stored = text["card"]

    def tokenizer(side: str, tags: list[str]) -> PlainTokenizer:
        is_subword = text[side]["kind"] == "subword"
        model = Path(folder, f"{side}.model").read_bytes() if is_subword else b""
        return PlainTokenizer(**text[side], model=model, tags=tags)

    placeholders = stored["placeholders"] and Placeholders(**stored["placeholders"])
    if placeholders:
        placeholders.private = stored["private_words"]
    card = Card(
        source_tokenizers=[tokenizer("source", text["tags"] or [])] * stored["models"],
        target_tokenizer=tokenizer("target", []),
        placeholders=placeholders,
        statistics=Statistics.from_config(stored["statistics"]),
        has_attention=stored["has_attention"],
        backward_models=stored["backward_models"],
    )
    with np.load(Path(folder, "rules.npz")) as tables:
        bans = Bans(dict(tables), text["placeholders"])
    fast_ids = Path(folder, "fast_tokens.npy")
    fast_bans = (
        Bans(bans.tables, text["placeholders"], np.load(fast_ids)) if fast_ids.exists() else None
    )
    open_runtime = partial(RUNTIMES[text["format"]], Path(folder))
    engine = PortableEngine(open_runtime, bans, text["length_ratio"], card.has_attention, fast_bans)
    tuning = Tuning(**stored["tuning"])
    listing = text["word_list"] and Listing(WordList(**text["word_list"]), tuning)
    file, memory = Path(folder, NGRAMS_FILE), text["rules"]["memory"]
    ngrams = replace(NgramRanking.read(file), tuning=tuning) if file.exists() else None
    return Translator(card, engine, tuning, listing=listing, ngrams=ngrams, built_in_memory=memory)
