"""`text.json`: all that a copied runtime must know of a model, apart from its weights."""

import json
from pathlib import Path
from typing import Any

from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.data.tokenizers import EOS, SOS, TOKENIZERS, UNK, Tokenizer
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchOptions
from kseq2seq.translator.graphs import LENGTH_SLACK
from kseq2seq.translator.translator import Translator


def write_description(
    translator: Translator, folder: Path, options: SearchOptions, format: str, **more: Any
) -> None:
    """The format comes first, since an earlier export is recognised by it."""
    source, target = translator.source_tokenizer, translator.target_tokenizer
    forward = translator.graphs.members
    description = {
        "format": format,
        "unk": UNK,
        "sos": SOS,
        "eos": EOS,
        "max_source_length": MAX_LENGTH,
        "max_output_length": MAX_OUTPUT_LENGTH,
        "length_ratio": max(float(member.length_ratio.numpy()) for member in forward),
        "length_slack": LENGTH_SLACK,
        "calibration": translator.tuning.calibration,
        "beam_size": options.beam_size,
        "length_penalty": options.length_penalty,
        "source": _described(source.untagged()),
        "target": _described(target),
        "tags": translator.codec.tags or None,
        "forward_share": len(forward) / len(translator.members),
        "placeholders": target.placeholder_ids if translator.codec.placeholders else [],
        "rules": translator.memory.exported_rules(options)._asdict(),
        "word_list": translator.word_list and translator.word_list._asdict(),
    }
    text = json.dumps(description | more, ensure_ascii=False, separators=(",", ":"))
    # What UTF-8 cannot hold becomes an escape such as \ud800, which JSON reads too.
    (folder / "text.json").write_text(text, encoding="utf-8", errors="backslashreplace")


def kind_of(tokenizer: Tokenizer) -> str:
    """The name of a built-in tokenizer, or `"custom"`."""
    return next((name for name, kind in TOKENIZERS.items() if type(tokenizer) is kind), "custom")


def _described(tokenizer: Tokenizer) -> dict[str, Any]:
    names = ("lowercase", "normalization", "only_case", "vocabulary")
    return {"kind": kind_of(tokenizer)} | {name: getattr(tokenizer, name) for name in names}
