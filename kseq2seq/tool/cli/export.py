"""`kseq2seq export`."""

from argparse import Namespace
from typing import Any

from kseq2seq.export.exporter import export as write_export
from kseq2seq.export.exporter import ships_ngrams
from kseq2seq.tool.cli.options import keras_model_for, search_options
from kseq2seq.tool.cli.printing import note
from kseq2seq.tool.runs.opening import translator_of


def export(args: Namespace) -> None:
    options = search_options(args)
    model: Any = translator_of(keras_model_for(args), options).in_languages(args.languages)
    write_export(model, args.directory, args.format, verbose=False, int8=args.int8, **options)
    if word_list := model.word_list:
        note(
            f"The export holds {len(word_list.words):,} words of --target-text, as plain text: "
            "all those of a list, and the common ones of running text."
        )
    if model.ngrams and not ships_ngrams(model, args.format, options):
        note(
            "The export lacks the folder's n-gram ranker, and so makes more mistakes. An ONNX or "
            "LiteRT export gets the ranker if it is given all the training pairs as --memory."
        )
    print(args.directory)
