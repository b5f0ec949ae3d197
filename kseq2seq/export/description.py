"""`text.json`: all that a copied runtime must know of a model, apart from its weights."""

import json
from pathlib import Path
from typing import Any

from kseq2seq.data.batching import MAX_LENGTH
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.data.tokenizers import EOS, SOS, TOKENIZERS, UNK, Tokenizer
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchOptions
from kseq2seq.translator.graphs import LENGTH_SLACK, InferenceGraphs


def write_description(
    graphs: InferenceGraphs, folder: Path, options: SearchOptions, format: str, **more: Any
) -> None:
    """The format comes first, since an earlier export is recognised by it."""
    [source], target = graphs.codec.source_tokenizers, graphs.codec.target_tokenizer
    description = {
        "format": format,
        "unk": UNK,
        "sos": SOS,
        "eos": EOS,
        "max_source_length": MAX_LENGTH,
        "max_output_length": MAX_OUTPUT_LENGTH,
        "length_ratio": float(graphs.members[0].length_ratio.numpy()),
        "length_slack": LENGTH_SLACK,
        "beam_size": options.beam_size,
        "length_penalty": options.length_penalty,
        "source": _described(source.untagged()),
        "target": _described(target),
        "tags": source.tags if isinstance(source, TaggedTokenizer) else None,
        "placeholders": target.placeholder_ids if graphs.codec.placeholders else [],
        "rules": graphs.codec.exported_rules(options)._asdict(),
        "word_list": graphs.word_list and graphs.word_list._asdict(),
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
