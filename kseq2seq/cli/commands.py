"""One function for each command. Its docstring is its help."""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from kseq2seq import checks, plots, reports
from kseq2seq.cli.cluster import cluster
from kseq2seq.cli.reading import direction_notice, read_pairs
from kseq2seq.cli.streams import chunks_of_lines
from kseq2seq.data.batching import MAX_LENGTH, checked_ids, to_ids
from kseq2seq.data.notices import unseen_notice
from kseq2seq.ensemble import Ensemble
from kseq2seq.presets import Settings
from kseq2seq.progress import Progress
from kseq2seq.recipes import training
from kseq2seq.search.options import SearchOptions
from kseq2seq.storage import load, replacing


def inspect(args: Namespace) -> None:
    """Say what training would see."""
    corpus = read_pairs(args.pairs, args)
    report = reports.inspect(corpus, **_training_arguments(args))
    _note(*report.pop("notices"))
    _print_table(report)
    print("\nfirst rows")
    for source, target in corpus.select(range(min(5, len(corpus)))):
        print(f"  {source!r:.100} → {target!r:.100}")


def train(args: Namespace) -> None:
    """Train a model, or resume training it."""
    with redirect_stdout(sys.stderr), cluster():
        with Progress(sys.stderr, "Reading the pairs"):
            pairs, arguments = read_pairs(args.pairs, args, args.stream), _training_arguments(args)
        training.train(
            pairs, args.out, init_from=args.init_from, every_minutes=args.every_minutes, **arguments
        )
    print(Path(args.out, "model.keras"))


def translate(args: Namespace) -> None:
    """Write one line for each line of input; with --n-best, JSON Lines."""
    options = _given(args, SearchOptions)
    SearchOptions.of(options)
    model, done = _load(args), 0
    for lines in chunks_of_lines(args.file, args.encoding):
        lengths = map(len, to_ids(model.source_tokenizer, lines))
        fit = lines[: next((i for i, n in enumerate(lengths) if n > MAX_LENGTH), None)]
        numbers = range(done + 1, done + len(fit) + 1)
        _note(unseen_notice(model.source_tokenizer, fit, "line", numbers))
        if args.n_best is None:
            outputs = model.translate(fit, verbose=False, **options)
        else:
            outputs = map(_n_best_line, fit, model.search(fit, verbose=False, **options))
        print("".join(f"{output}\n" for output in outputs), end="", flush=True)
        done += len(fit)
        if len(fit) < len(lines):
            raise ValueError(
                f"{args.file or 'Standard input'}, line {done + 1:,}: longer than the limit of "
                f"{MAX_LENGTH} tokens. Split it into sentences."
            )


def evaluate(args: Namespace) -> None:
    """Score a model's outputs against the targets."""
    corpus, options = read_pairs(args.pairs, args), _given(args, SearchOptions)
    report = reports.evaluate(_load(args), corpus, tokenize=args.tokenize, **options)
    report["notices"] += filter(None, [direction_notice(corpus, args.models[0])])
    if args.json:
        print(json.dumps(report))
        return
    signatures, notices = report.pop("signatures"), report.pop("notices")
    shown = {name: f"{x:.2f}" if isinstance(x, float) else x for name, x in report.items()}
    _print_table(shown | {name: f"{shown[name]:6}  {how}" for name, how in signatures.items()})
    _note(*notices)


def score(args: Namespace) -> None:
    """Write the log probability of each target, one to a line."""
    corpus, model = read_pairs(args.pairs, args), _load(args)
    checked_ids(model.source_tokenizer, corpus.sources, corpus)
    _note(*corpus.notes, direction_notice(corpus, args.models[0]))
    for result in model.score(corpus.sources, corpus.targets):
        print(f"{result.log_prob:.4f}")


def plot(args: Namespace) -> None:
    """Draw the attention of one translation, and write the translation."""
    checks.reject_if_given("a plot shows the best output.", n_best=args.n_best)
    model = _load(args)
    [[best]] = model.search([args.text], return_attention=True, **_given(args, SearchOptions))
    Path(args.out).parent.mkdir(parents=True, exist_ok=True)
    figure, out = plots.attention(best), Path(args.out)
    with replacing(out if out.suffix else out.with_suffix(".png")) as scratch:
        figure.savefig(scratch, dpi=150, bbox_inches="tight")
    print(best.text)


def export(args: Namespace) -> None:
    """Write a SavedModel, text in and text out; or a model for LiteRT."""
    options = _given(args, SearchOptions)
    _load(args).export(args.directory, args.format, verbose=False, int8=args.int8, **options)
    print(args.directory)


def _load(args: Namespace) -> Any:
    models = [load(path) for path in args.models]
    return Ensemble(models) if len(models) > 1 else models[0]


def _training_arguments(args: Namespace) -> dict[str, Any]:
    valid = read_pairs(args.valid, args) if args.valid else None
    return {"preset": args.preset, "valid": valid, **_given(args, Settings)}


def _given(args: Namespace, dataclass: Any) -> dict[str, Any]:
    values = {field.name: getattr(args, field.name) for field in fields(dataclass)}
    return {name: value for name, value in values.items() if value is not None}


def _n_best_line(source: str, hypotheses: list[Any]) -> str:
    shown = [{k: v for k, v in asdict(h).items() if v is not None} for h in hypotheses]
    return json.dumps({"source": " ".join(source.split()), "hypotheses": shown}, ensure_ascii=False)


def _note(*notices: str | None) -> None:
    for notice in filter(None, notices):
        print(f"kseq2seq: note: {notice}", file=sys.stderr)


def _print_table(rows: dict[str, Any]) -> None:
    width = max(map(len, rows))
    for name, value in rows.items():
        print(f"{name:{width}}  {value:{',' if isinstance(value, int) else ''}}")
