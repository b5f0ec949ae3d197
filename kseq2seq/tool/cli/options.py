"""From the commands' flags to the library's options."""

from argparse import Namespace
from dataclasses import fields
from typing import Any

import kseq2seq as ks
from kseq2seq.search.options import SearchOptions
from kseq2seq.tool.cli.reading import read_glossary, read_table_of
from kseq2seq.tool.runs.opening import translator_of
from kseq2seq.translator.memory import MAX_PAIRS
from kseq2seq.translator.translator import Translator


def search_options(args: Namespace) -> dict[str, Any]:
    """They are checked now, before a model is loaded."""
    options = given_fields(args, SearchOptions)
    if glossary := read_table_of("glossary", args):
        options["glossary"] = read_glossary(glossary)
    if memory := read_table_of("memory", args, most=MAX_PAIRS + 1):
        options["memory"] = memory
    SearchOptions.of(options)
    return options


def translator_for(args: Namespace) -> Translator:
    """The translator of the command's models. It starts Keras only if it must."""
    model = keras_model_for(args) if args.model_paths[1:] else args.model_paths[0]
    return translator_of(model, vars(args)).in_languages(getattr(args, "languages", None))


def keras_model_for(args: Namespace) -> Any:
    """The command's model in Keras. Several make an ensemble."""
    models = [ks.load(path) for path in args.model_paths]
    return ks.Ensemble(models) if models[1:] else models[0]


def given_fields(args: Namespace, dataclass: Any) -> dict[str, Any]:
    values = {field.name: getattr(args, field.name) for field in fields(dataclass)}
    return {name: value for name, value in values.items() if value is not None}
