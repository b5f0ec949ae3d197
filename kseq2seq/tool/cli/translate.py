"""`kseq2seq translate`."""

import json
from argparse import Namespace
from typing import Any

from kseq2seq.common import checks
from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.tool.cli.options import search_options, translator_for
from kseq2seq.tool.cli.printing import note
from kseq2seq.tool.cli.streams import chunks_of_lines
from kseq2seq.translator.batching import TooLong
from kseq2seq.translator.notices import cut_notice
from kseq2seq.translator.translator import Translator


def translate(args: Namespace) -> None:
    options = search_options(args)
    if args.confidence:
        checks.reject_if_given("--n-best shows each output's score.", n_best=args.n_best)
    model, done = translator_for(args), 0
    for lines in chunks_of_lines(args.file, args.encoding, model.source_tokenizer.has_tags):
        try:
            _write_outputs(model, lines, done + 1, args, options)
        except TooLong as error:  # The lines before it still get their outputs.
            _write_outputs(model, lines[: error.position], done + 1, args, options)
            place = f"{args.file or 'Standard input'}, line {done + error.position + 1:,}"
            raise ValueError(f"{place}: a sentence {error.reason}") from None
        done += len(lines)


def _write_outputs(
    model: Translator, lines: list[str], first: int, args: Namespace, options: dict[str, Any]
) -> None:
    """Translates lines whose numbers begin at `first`."""
    if args.confidence or args.n_best:
        searched = model.search(lines, verbose=False, **options)
        shown = _confidence_line if args.confidence else _n_best_line
        found = [
            (shown(*each), not each[1][0].finished) for each in zip(lines, searched, strict=True)
        ]
    else:
        found = model.translate_with_cuts(lines, verbose=False, **options)
    numbers = range(first, first + len(lines))
    note(*model.notices(lines, lines=numbers, split_sentences=args.split_sentences))
    note(cut_notice([is_cut for _, is_cut in found], "line", numbers))
    print("".join(f"{output}\n" for output, _ in found), end="", flush=True)


def _confidence_line(_: str, hypotheses: list[Hypothesis]) -> str:
    best = hypotheses[0]
    confidence = f"{best.confidence:.3f}" if best.tokens else ""
    return "\t".join([best.text.replace("\t", " "), confidence, " ".join(best.flags)])


def _n_best_line(source: str, hypotheses: list[Hypothesis]) -> str:
    def record(source: str, hypotheses: list[Hypothesis]) -> dict[str, Any]:
        names = ("text", "tokens", "score", "log_prob", "token_log_probs", "finished", "flags")
        shown = [{name: getattr(each, name) for name in names} for each in hypotheses]
        return {"source": " ".join(source.split()), "hypotheses": shown}

    line = record(source, hypotheses)
    if len(segments := hypotheses[0].segments) > 1:
        line["segments"] = [record(*segment) for segment in segments]
    return json.dumps(line, ensure_ascii=False)
