"""One function for each command. `arguments` says what each does."""

import json
import os
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

from kseq2seq import plots, reports
from kseq2seq.cli import process
from kseq2seq.cli.cluster import cluster
from kseq2seq.cli.reading import layout_of, read_glossary, read_pairs, read_table_of
from kseq2seq.cli.streams import chunks_of_lines
from kseq2seq.common import checks
from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.common.progress import Progress
from kseq2seq.common.writing import OutputKind, replacing
from kseq2seq.data.batching import checked_ids
from kseq2seq.data.kinds import are_words
from kseq2seq.documents.corpus import Corpus, check_tags
from kseq2seq.ensemble import Ensemble
from kseq2seq.export.exporter import export as write_export
from kseq2seq.reports.findings import REASONS
from kseq2seq.reports.scoring import direction_notice
from kseq2seq.runs import training
from kseq2seq.runs.opening import load, translator_of
from kseq2seq.runs.settings import Settings
from kseq2seq.runs.target_text import read_target_text
from kseq2seq.search.options import SearchOptions
from kseq2seq.serving import server
from kseq2seq.translator.batching import TooLong
from kseq2seq.translator.memory import MAX_PAIRS
from kseq2seq.translator.notices import cut_notice
from kseq2seq.translator.translator import Translator

_PLOT = OutputKind("a plot", b"Drawn by kseq2seq")


def inspect(args: Namespace) -> None:
    corpus = read_pairs(args.pairs, args)
    report = reports.inspect(corpus, **_training_arguments(args))
    _note(*report.pop("notices"))
    _print_table(report)
    print("\nfirst rows")
    for source, target in corpus.select(range(min(5, len(corpus)))):
        print(f"  {source!r:.100} → {target!r:.100}")


def train(args: Namespace) -> None:
    with redirect_stdout(sys.stderr), cluster():
        with Progress(sys.stderr, "Reading the pairs"):
            pairs, arguments = read_pairs(args.pairs, args, args.stream), _training_arguments(args)
        if isinstance(pairs, Corpus) and len(pairs) < 30_000 and are_words(pairs):
            process.use_one_thread_for_each(max(args.models or 1, 2 if args.target_text else 1))
        arguments |= {x: getattr(args, x) for x in ("init_from", "languages", "every_minutes")}
        training.train(pairs, args.out, **arguments)
    print(Path(args.out, "model.keras"))


def translate(args: Namespace) -> None:
    options = _search_options(args)
    if args.confidence:
        checks.reject_if_given("--n-best shows each output's score.", n_best=args.n_best)
    model, done = _load(args), 0
    for lines in chunks_of_lines(args.file, args.encoding, model.source_tokenizer.has_tags):
        try:
            _write_outputs(model, lines, done + 1, args, options)
        except TooLong as error:  # The lines before it still get their outputs.
            _write_outputs(model, lines[: error.position], done + 1, args, options)
            place = f"{args.file or 'Standard input'}, line {done + error.position + 1:,}"
            raise ValueError(f"{place}: a sentence {error.reason}") from None
        done += len(lines)


def fill(args: Namespace) -> None:
    options = _search_options(args) | layout_of(args)
    options |= {x: getattr(args, x) for x in ("words", "variants", "review", "swap", "encoding")}
    counts = reports.fill(_load(args), args.document, args.out, **options)
    print(f"Filled {counts['filled']:,} of {sum(counts.values()):,} blanks, and wrote {args.out}.")


def audit(args: Namespace) -> None:
    report = reports.audit(read_pairs(args.pairs, args), args.out, **_training_arguments(args))
    _note(*report["notices"])
    score = _beside_baselines(report["score"], report["baselines"])
    print("{}  {}  95%: {:.1f} to {:.1f}".format(report["metric"], score, *report["interval"]))
    print(f"{args.out} lists these rows:")
    for reason, count in report["listed"].items():
        print(f"{count:7,} {REASONS[reason]}.")


def evaluate(args: Namespace) -> None:
    corpus, options = read_pairs(args.pairs, args), _search_options(args)
    options |= {"outputs": args.outputs, "report": args.report, "tokenize": args.tokenize}
    name = " + ".join(Path(os.path.abspath(path)).name for path in args.model_paths)
    report = reports.evaluate(_load(args), corpus, name=name, **options)
    if args.json:
        print(json.dumps(report))
        return
    rows = {name: report[name] for name in ("pairs", "sources")}
    if report["scored"] == "tokens":
        rows["scored"] = "over tokens: a word counts each time that it occurs"
    for name in report["metrics"]:
        signature = report["signatures"][name]
        interval = "95%: {:.1f} to {:.1f}".format(*report["intervals"][name])
        rivals = {rival: scores[name] for rival, scores in report["baselines"].items() if scores}
        rows[name] = f"{_beside_baselines(report[name], rivals)}  {interval}  {signature}"
        if name == report["leading metric"]:
            for part, scores in report["parts"].items():
                shown = _beside_baselines(
                    scores["model"], {rival: scores[rival] for rival in rivals}
                )
                rows[f"  {part} ({scores['size']:,})"] = shown
    _print_table(rows | {"perplexity": f"{report['perplexity']:.2f}"})
    _note(*report["notices"])


def compare(args: Namespace) -> None:
    corpus, options = read_pairs(args.pairs, args), _search_options(args)
    report = reports.compare(args.first, args.second, corpus, tokenize=args.tokenize, **options)
    if args.json:
        print(json.dumps(report))
        return
    print(f"A is {args.first}, and B is {args.second}.\n")
    settings = {name: f"A {a!r}, B {b!r}" for name, (a, b) in report["settings"].items()}
    _print_table(settings or {"settings": "the same"})
    print()
    line = (
        "A {first:6.2f}  B {second:6.2f}  A − B {difference:+6.2f}  "
        "(95% interval {interval[0]:+.2f} to {interval[1]:+.2f}, p = {p_value:.3f})"
    )
    _print_table({name: line.format(**result) for name, result in report["metrics"].items()})
    print(f"\n{report['different outputs']:,} of {report['sources']:,} outputs differ.")
    for row in report["outputs"]:
        print(f"\nsource     {row['source']!r}\nreference  {row['reference']!r}")
        for name, output, chrf in zip("AB", row["outputs"], row["chrf"], strict=True):
            print(f"{name:11}{output!r} (chrF {chrf:.0f})")
    _note(*report["notices"])


def score(args: Namespace) -> None:
    corpus, model = read_pairs(args.pairs, args), _load(args)
    check_tags(corpus, model.source_tokenizer.has_tags)
    checked_ids(model.source_tokenizer, corpus.sources, corpus)
    _note(*corpus.notes, direction_notice(model, corpus))
    for result in model.score(corpus.sources, corpus.targets):
        print(f"{result.log_prob:.4f}")


def plot(args: Namespace) -> None:
    checks.reject_if_given("a plot shows the best output.", n_best=args.n_best)
    out = Path(args.out) if Path(args.out).suffix else Path(f"{args.out}.png")
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"`out` is {out}; its name must end in .png, .svg or .pdf.")
    [[best]] = _load(args).search([args.text], return_attention=True, **_search_options(args))
    figure, metadata = plots.attention(best), {"Creator": _PLOT.mark.decode()}
    with replacing(out, _PLOT) as scratch:
        figure.savefig(scratch, dpi=150, bbox_inches="tight", metadata=metadata)
    print(best.text)


def export(args: Namespace) -> None:
    options = _search_options(args)
    model = _load(args)
    write_export(model, args.directory, args.format, verbose=False, int8=args.int8, **options)
    if word_list := model.word_list:
        _note(
            f"The export holds {len(word_list.words):,} words of --target-text, as plain text: "
            "all those of a list, and the common ones of running text."
        )
    print(args.directory)


def serve(args: Namespace) -> None:
    name = Path(os.path.abspath(args.model_paths[0])).stem
    options = _search_options(args) | {"allow_origin": args.allow_origin}
    server.serve(partial(_load, args), name, args.host, args.port, **options)


def _search_options(args: Namespace) -> dict[str, Any]:
    """They are checked now, before a model is loaded."""
    options = _given(args, SearchOptions)
    if glossary := read_table_of("glossary", args):
        options["glossary"] = read_glossary(glossary)
    if memory := read_table_of("memory", args, most=MAX_PAIRS + 1):
        options["memory"] = memory
    SearchOptions.of(options)
    return options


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
    _note(*model.notices(lines, lines=numbers, split_sentences=args.split_sentences))
    _note(cut_notice([is_cut for _, is_cut in found], "line", numbers))
    print("".join(f"{output}\n" for output, _ in found), end="", flush=True)


def _load(args: Namespace) -> Translator:
    models = [load(path) for path in args.model_paths]
    translator = translator_of(Ensemble(models) if models[1:] else models[0], vars(args))
    return translator.in_languages(getattr(args, "languages", None))


def _training_arguments(args: Namespace) -> dict[str, Any]:
    arguments = {"preset": args.preset, **_given(args, Settings)}
    for name in ("valid", "extra_pairs"):
        if paths := getattr(args, name, None):
            arguments[name] = read_pairs(paths, args)
    if path := getattr(args, "target_text", None):
        arguments["target_text"] = read_target_text(path, args.encoding)
    return arguments


def _given(args: Namespace, dataclass: Any) -> dict[str, Any]:
    values = {field.name: getattr(args, field.name) for field in fields(dataclass)}
    return {name: value for name, value in values.items() if value is not None}


def _beside_baselines(score: float, rivals: dict[str, float]) -> str:
    return "  ".join([f"{score:<6.2f}", *(f"{name} {x:<6.2f}" for name, x in rivals.items())])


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


def _note(*notices: str | None) -> None:
    for notice in filter(None, notices):
        notice = notice.replace("`max_length`", "--max-length")
        print(f"kseq2seq: note: {notice}", file=sys.stderr)


def _print_table(rows: dict[str, Any]) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:{width}}  {value:{',' if isinstance(value, int) else ''}}")
