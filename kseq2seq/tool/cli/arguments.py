"""The commands' arguments. Settings and search options come from their dataclasses."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from kseq2seq.common.choices import BLEU_TOKENIZERS, FORMATS, PRESETS
from kseq2seq.common.version import __version__
from kseq2seq.search.options import SearchOptions
from kseq2seq.tool.cli.reading import add_document, add_encoding, add_pairs, add_table_flags
from kseq2seq.tool.runs.settings import Settings

_COMMANDS = {
    "inspect": "Say what training would see.",
    "train": "Train a model, or resume training it.",
    "translate": "Write one line for each line of input; with --n-best, JSON Lines.",
    "fill": "Copy a document, with each blank target filled and marked for review.",
    "audit": "List the rows that models which never saw them dispute, and give a score.",
    "correct": "Add pairs to a training folder's corrections, which outrank the model.",
    "evaluate": "Score a model's outputs against the targets.",
    "compare": "Say how two models differ, in their settings, their scores and their outputs.",
    "score": "Write the log probability of each target, one to a line.",
    "plot": "Draw the attention of one translation, and write the translation.",
    "export": "Write a SavedModel, a folder for LiteRT or ONNX, or a web page.",
    "serve": "Answer requests over HTTP, and show a page for trying the model.",
}


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """The arguments; `.command` is the command's name."""
    parser = argparse.ArgumentParser(
        "kseq2seq", description="Train and use recurrent sequence-to-sequence models."
    )
    parser.add_argument("--version", action="version", version=f"kseq2seq {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, *groups: Any) -> argparse.ArgumentParser:
        sub = subparsers.add_parser(name, help=_COMMANDS[name], description=_COMMANDS[name])
        for add in groups:
            add(sub)
        return sub

    command("inspect", add_pairs, _validation, _training, _further_data)

    train = command("train", add_pairs, _validation, _training, _further_data, _languages)
    train.add_argument("--out", required=True, metavar="DIR", help="the training folder")
    train.add_argument("--stream", action="store_true", help="keep the pairs out of memory")
    train.add_argument("--init-from", metavar="MODEL", help="fine-tune this model")
    train.add_argument(
        "--every-minutes", type=float, default=5, metavar="N", help="time between checkpoints"
    )

    translate = command("translate", _model, add_encoding, _search)
    translate.add_argument("file", nargs="?", metavar="FILE", help="by default, standard input")
    translate.add_argument(
        "--confidence", action="store_true", help="add a column of confidence, and one of flags"
    )

    fill = command("fill", _model, add_document, _search)
    fill.add_argument("--out", required=True, metavar="FILE", help="a new file for the copy, or -")
    fill.add_argument("--renew", action="store_true", help="also replace what is still marked")
    fill.add_argument(
        "--words", metavar="TEXT", help="also add the missing words of this file or folder, or of -"
    )
    fill.add_argument(
        "--min-confidence",
        type=float,
        metavar="X",
        help="below it, an output goes only to the review (default: 0.3 for a dictionary, else 0)",
    )
    fill.add_argument(
        "--only-new", action="store_true", help="for a dictionary: write only the added entries"
    )
    fill.add_argument(
        "--variants", type=int, metavar="N", help="for a dictionary: up to N likely outputs a word"
    )
    fill.add_argument(
        "--review",
        metavar="FILE",
        help="list the outputs, least confident first: .tsv, .csv, .jsonl",
    )

    audit = command("audit", add_pairs, _training, _further_data)
    audit.add_argument("--out", required=True, metavar="FILE", help="a .csv, .tsv or .jsonl file")

    command("correct", _folder, add_pairs)

    evaluate = command("evaluate", _model, add_pairs, _search, _scoring)
    evaluate.add_argument(
        "--outputs", metavar="FILE", help="write each output and its scores: .tsv, .csv or .jsonl"
    )
    evaluate.add_argument("--report", metavar="FILE", help="write an .html page on the mistakes")

    command("compare", _two_models, add_pairs, _search, _scoring)

    command("score", _model, add_pairs)

    plot = command("plot", _model, add_encoding, _search)
    plot.add_argument("text", metavar="TEXT")
    plot.add_argument("--out", required=True, metavar="FILE", help="a .png, .svg or .pdf")

    export = command("export", _model, _languages, add_encoding, _search)
    export.add_argument("directory", metavar="DIR")
    export.add_argument("--format", default="tf_saved_model", choices=FORMATS)
    export.add_argument(
        "--int8", action="store_true", help="for litert, onnx and web: eight-bit weights"
    )

    serve = command("serve", _model, _languages, add_encoding, _search)
    serve.add_argument("--host", default="127.0.0.1", help="by default, only this machine may call")
    serve.add_argument("--port", type=int, default=8501, help="by default 8501; 0 is any free one")
    serve.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="ORIGIN",
        help="let the pages of a site, such as https://example.org, call it; repeat for more",
    )

    args, extra = parser.parse_known_args(argv)
    unknown = [word for word in extra if word.startswith("--") or "model_paths" not in args]
    if unknown := unknown or _share_out(args, extra):
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return args


def _share_out(args: argparse.Namespace, extra: list[str]) -> list[str]:
    """argparse cannot tell where the models end; their names can. Returns what is left over."""
    if "model_paths" not in args:
        return []
    names = ("pairs", "file", "document", "text", "directory")
    name = next((name for name in names if name in args), None)
    if name is None:
        args.model_paths += extra
        return []
    given = getattr(args, name)
    words = (
        args.model_paths + (given if name == "pairs" else [] if given is None else [given]) + extra
    )
    count, most = 1, len(words) - (name != "file")
    while count < most and (words[count].endswith(".keras") or os.path.isdir(words[count])):
        count += 1
    args.model_paths, rest = words[:count], words[count:]
    setattr(args, name, rest if name == "pairs" else next(iter(rest), None))
    return [] if name == "pairs" else rest[1:]


def _model(parser: argparse.ArgumentParser) -> None:
    meaning = "a .keras file or a training folder; several make an ensemble"
    parser.add_argument("model_paths", nargs="+", metavar="MODEL", help=meaning)


def _folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="RUN", help="a training folder")


def _two_models(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="a .keras file or a training folder")
    parser.add_argument("second", metavar="B", help="another")


def _languages(parser: argparse.ArgumentParser) -> None:
    meaning = "language codes, such as ko en, for the page, the README and the server"
    parser.add_argument("--languages", nargs=2, metavar=("SOURCE", "TARGET"), help=meaning)


def _scoring(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument(
        "--tokenize", default="13a", choices=BLEU_TOKENIZERS, help="how BLEU splits text"
    )


def _validation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--valid", nargs="+", metavar="PAIRS", help="by default, split off")


def _further_data(parser: argparse.ArgumentParser) -> None:
    meaning = "a dictionary, or another domain's pairs"
    parser.add_argument("--extra-pairs", nargs="+", metavar="PAIRS", help=meaning)
    meaning = "text or a word list in the target's language"
    parser.add_argument("--target-text", metavar="FILE", help=meaning)


def _training(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--preset", default="auto", choices=["auto", *PRESETS], help="by default, from the pairs"
    )
    _add_fields(parser.add_argument_group("settings, by default the preset's"), Settings)


def _search(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("search; a model may have its own defaults")
    _add_fields(group, SearchOptions)
    meaning = "use neither a training folder's corrections nor its pairs"
    group.add_argument(
        "--no-memory", action="store_false", dest="memory", default=None, help=meaning
    )
    add_table_flags(parser)


def _add_fields(group: argparse._ArgumentGroup, dataclass: type[Settings | SearchOptions]) -> None:
    for field in fields(dataclass):
        kind, meaning = field.metadata["type"], field.metadata["help"]
        if kind is bool:
            how: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
        elif kind is list:
            how, meaning = {"action": "append", "metavar": "TEXT"}, f"{meaning}; repeat for more"
        elif kind in (dict, Path):
            how, meaning = {"metavar": "FILE"}, f"{meaning}, as a table of two columns"
        elif isinstance(kind, type):
            how = {"type": kind, "metavar": {int: "N", float: "X", str: "TEXT"}[kind]}
        else:
            how = {"choices": list(kind)}
        if field.default and dataclass is not Settings:  # A setting's default is the preset's.
            meaning += f" (default: {field.default})"
        group.add_argument("--" + field.name.replace("_", "-"), help=meaning, **how)
