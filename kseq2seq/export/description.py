"""`text.json`: all that a runtime must know of a model, apart from its weights."""

import base64
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.data.tokenizers import EOS, SOS, UNK, Tokenizer
from kseq2seq.engines.graphs import Graphs
from kseq2seq.engines.keras_translator import KerasTranslator
from kseq2seq.engines.portable_folder import NGRAMS_FILE
from kseq2seq.search.constraints.rules import WellFormedOutput
from kseq2seq.search.options import LENGTH_SLACK, MAX_OUTPUT_LENGTH, SearchOptions

PORTABLE_OPTIONS = ("beam_size", "length_penalty", "glossary", "memory", "split_sentences")
"""The search options that a description can hold."""


def write_description(
    translator: KerasTranslator, folder: Path, options: SearchOptions, format: str, **more: Any
) -> None:
    """The format comes first, since an earlier export is recognised by it."""
    card, first = translator.card, translator.engine.members[0]
    description = {
        "format": format,
        "unk": UNK,
        "sos": SOS,
        "eos": EOS,
        "max_source_length": MAX_LENGTH,
        "max_output_length": MAX_OUTPUT_LENGTH,
        "length_ratio": translator.graphs.length_ratio,
        "length_slack": LENGTH_SLACK,
        "calibration": translator.tuning.calibration,
        "beam_size": options.beam_size,
        "length_penalty": options.length_penalty,
        "source": _described(first.source_tokenizer),
        "target": _described(first.target_tokenizer),
        "tags": card.tags or None,
        "tag_pairs": card.statistics.tag_pairs,
        "forward_share": 1 - card.backward_models / card.models,
        "placeholders": card.target_tokenizer.placeholder_ids if card.placeholders else [],
        "rules": translator.memory.exported_rules(options)._asdict(),
        "word_list": translator.word_list and translator.word_list._asdict(),
    }
    text = json.dumps(description | more, ensure_ascii=False, separators=(",", ":"))
    # What UTF-8 cannot hold becomes an escape such as \ud800, which JSON reads too.
    (folder / "text.json").write_text(text, encoding="utf-8", errors="backslashreplace")


def write_card(
    translator: KerasTranslator, folder: Path, options: SearchOptions, format: str, is_cache: bool
) -> None:
    """Writes all that `read_translator` needs besides the graphs.

    An export gets the `options` as its defaults. Only a training folder's own cache holds what is
    private in a model of format 2.
    """
    card, tuning = translator.card, translator.tuning
    statistics = card.statistics.get_config()
    if is_cache:
        hashes = b"".join(card.statistics.source_hashes)
        statistics["fingerprints"] = base64.b64encode(hashes).decode()
    else:
        defaults = {name: getattr(options, name) for name in PORTABLE_OPTIONS if name != "memory"}
        defaults["glossary"] = options.glossary and dict(options.glossary)
        tuning = replace(tuning, search_defaults=defaults, takes_proposals=False)
    stored = {
        "models": card.models,
        "backward_models": card.backward_models,
        "has_attention": card.has_attention,
        "statistics": statistics,
        "placeholders": card.placeholders and card.placeholders.get_config(),
        "private_words": card.placeholders.private if is_cache and card.placeholders else [],
        "tuning": asdict(tuning),
    }
    write_description(translator, folder, options, format, card=stored)
    sides = {"source": translator.source_tokenizer, "target": translator.target_tokenizer}
    for side, tokenizer in sides.items():
        if tokenizer.model:
            (folder / f"{side}.model").write_bytes(tokenizer.model)
    np.savez_compressed(folder / "rules.npz", **ban_tables(translator.graphs))
    if translator.ngrams:
        translator.ngrams.write(folder / NGRAMS_FILE)


def ban_tables(graphs: Graphs) -> dict[str, Any]:
    """The tables with which `engines/bans.py` keeps an output whole and visible."""
    well_formed = WellFormedOutput(graphs.spelling, EOS, min_length=0)
    names = ("shows", "bans", "loose_bytes", "following", "room_needed")
    tables = {name: getattr(well_formed, name).numpy() for name in names}
    return tables | {"bans": tables["bans"] | graphs.is_foreign}


def _described(tokenizer: Tokenizer) -> dict[str, Any]:
    names = ("kind", "lowercase", "normalization", "only_case", "vocabulary")
    described = {name: getattr(tokenizer.plain, name) for name in names}
    return described if tokenizer.is_built_in else described | {"kind": "custom"}
