"""`kseq2seq inspect` and `kseq2seq train`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from kseq2seq.common.progress import Progress
from kseq2seq.folder import RunFolder, stored_config
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.kinds import task_of
from kseq2seq.tool.cli import process
from kseq2seq.tool.cli.cluster import cluster
from kseq2seq.tool.cli.options import given_fields
from kseq2seq.tool.cli.printing import note, print_table
from kseq2seq.tool.cli.reading import read_pairs
from kseq2seq.tool.reports import inspection
from kseq2seq.tool.runs import training
from kseq2seq.tool.runs.settings import Settings
from kseq2seq.tool.runs.target_text import read_target_text


def inspect(args: Namespace) -> None:
    corpus = read_pairs(args.pairs, args)
    report = inspection.inspect(corpus, **training_arguments(args))
    note(*report.pop("notices"))
    print_table(report)
    print("\nfirst rows")
    for source, target in corpus.select(range(min(5, len(corpus)))):
        print(f"  {source!r:.100} → {target!r:.100}")


def train(args: Namespace) -> None:
    with redirect_stdout(sys.stderr), cluster():
        with Progress(sys.stderr, "Reading the pairs"):
            pairs, arguments = read_pairs(args.pairs, args, args.stream), training_arguments(args)
        if (
            isinstance(pairs, Corpus)
            and len(pairs) < 30_000
            and task_of(pairs, args.preset).has_words
        ):
            process.use_one_thread_for_each(max(count_models(args), 2 if args.target_text else 1))
        arguments |= {x: getattr(args, x) for x in ("init_from", "languages", "every_minutes")}
        training.train(pairs, args.out, **arguments)
    print(Path(args.out, "model.keras"))


def count_models(args: Namespace) -> int:
    """How many models will train: as given, as a stopped run has planned, or as are fine-tuned."""
    if count := args.models or RunFolder(args.out).record().get("models"):
        return count
    if not args.init_from:
        return 1
    file = RunFolder(args.init_from).model
    config = stored_config(file if file.exists() else Path(args.init_from))["config"]
    return len(config.get("models", [config]))


def training_arguments(args: Namespace) -> dict[str, Any]:
    arguments = {"preset": args.preset, **given_fields(args, Settings)}
    for name in ("valid", "extra_pairs"):
        if paths := getattr(args, name, None):
            arguments[name] = read_pairs(paths, args)
    if path := getattr(args, "target_text", None):
        arguments["target_text"] = read_target_text(path, args.encoding)
    return arguments
