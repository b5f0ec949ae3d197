"""`export`: a translator as a folder that runs without kseq2seq."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import OutputKind, check_replaceable, local_path, replacing
from kseq2seq.data.tokenizers import SubwordTokenizer, Tokenizer
from kseq2seq.engines.bans import Bans
from kseq2seq.engines.keras_translator import KerasTranslator
from kseq2seq.engines.portable_engine import PortableEngine
from kseq2seq.engines.portable_folder import read_translator
from kseq2seq.engines.runtimes import RUNTIMES
from kseq2seq.export.checking import check_export
from kseq2seq.export.description import PORTABLE_OPTIONS, ban_tables, write_card
from kseq2seq.export.litert import write_litert_graphs
from kseq2seq.export.notices import NOTICES, NOTICES_FILE
from kseq2seq.export.program import PROGRAM_FILES, write_program
from kseq2seq.export.readme import README, readme_of
from kseq2seq.export.saved_model import run_saved_model, write_saved_model
from kseq2seq.export.signatures import Signatures, signatures_of
from kseq2seq.export.web import SITE_FILES, check_subwords, write_site
from kseq2seq.export.web_runtime import runtime_files
from kseq2seq.search.options import SearchKeywords
from kseq2seq.translator.translator import Translator

_ONNX_FILES = (
    "encode.onnx",
    "step.onnx",
    "backward_encode.onnx",
    "backward_step.onnx",
    "weights.bin",
)

FORMATS = {
    "tf_saved_model": OutputKind(
        "a SavedModel",
        rb"A text is longer than the limit of \d+ tokens",  # The graph holds this message.
        ("saved_model.pb", "fingerprint.pb", "variables", "README.md"),
    ),
    "litert": OutputKind(
        "a LiteRT export",
        rb'(?s)\A(?!\{"format":"(onnx|web)").*"length_slack"',  # Older ones name no format.
        (*PROGRAM_FILES, "model.tflite", "README.md"),
    ),
    "onnx": OutputKind(
        "an ONNX export", rb'\A\{"format":"onnx"', (*PROGRAM_FILES, *_ONNX_FILES, "README.md")
    ),
    "web": OutputKind(
        "a web export", rb'\A\{"format":"web"', (*SITE_FILES, *_ONNX_FILES, "README.md")
    ),
}


def export(
    translator: KerasTranslator,
    filepath: FilePath,
    format: str = "tf_saved_model",
    verbose: bool | None = None,
    input_signature: None = None,
    *,
    int8: bool = False,
    languages: Sequence[str] | None = None,
    **options: Unpack[SearchKeywords],
) -> None:
    """Writes a folder for serving. If that fails, an older export in the folder stays whole.

    A folder that is no earlier export of this format keeps every file: if a name is taken, the
    export is refused. So is an export that, tried on a few sources, differs from `translate`.

    Args:
        filepath: The folder.
        format: `"tf_saved_model"` takes text and gives text, with the search options inside.
            `"litert"` and `"onnx"` run without TensorFlow, by the `translate.py` in their
            folder. `"web"` is a page that runs the model in the browser. These three take only
            `beam_size`, `length_penalty`, `glossary`, `memory` and `split_sentences`.
        int8: Store the weights in eight bits. It does not apply to a SavedModel.
        languages: The codes of the source's and the target's language, if `train` had none.
    """
    checks.reject_if_given("the signatures are fixed.", input_signature=input_signature)
    path, translator = local_path("filepath", filepath), translator.in_languages(languages)
    kind = FORMATS[checks.choice("format", format, FORMATS)]
    _check_applies(format, translator, int8, options)
    if translator.ngrams and not ships_ngrams(translator, format, options):
        translator = replace(translator, ngrams=None)
    chosen = translator.options(options)
    check_replaceable(path, kind)
    # The user may have added files with these names to an export that lacked them.
    check_replaceable(path / "README.md", README)
    if format == "web":
        check_replaceable(path / NOTICES_FILE, NOTICES)
    runtime = runtime_files() if format == "web" else {}

    with replacing(path, kind) as folder, _as_os_errors():
        if format == "tf_saved_model":
            write_saved_model(translator, folder, chosen)
            check_export(translator, options, partial(run_saved_model, folder))
        else:
            _write_graphs(translator, folder, format, int8)
            if format == "web":
                write_site(translator, folder, chosen, path.resolve().name, runtime)
            else:
                write_card(translator, folder, chosen, format, is_cache=False)
                write_program(folder, format)
            run = partial(_run_portable, translator, folder, format, options)
            check_export(translator, options, run, int8)
        readme = readme_of(translator, format, int8, options)
        (folder / "README.md").write_text(readme, encoding="utf-8", errors="replace")
    if verbose is not False:
        print(f"Exported the model to {filepath}")


def ships_ngrams(translator: Translator, format: str, options: Mapping[str, Any]) -> bool:
    """The n-grams give the training pairs away, so they go only where all those pairs go."""
    if format not in ("onnx", "litert") or not options.get("memory"):
        return False
    return translator.memory.exports_training_pairs(translator.options(options))


def write_onnx_cache(translator: KerasTranslator, folder: Path, fast: bool) -> None:
    """Writes the model alone, so that `read_translator` can stand in for Keras; and checks that."""
    _check_applies("onnx", translator, int8=False, options={})
    signatures = _write_graphs(translator, folder, "onnx", int8=False)
    if fast:
        from kseq2seq.export.fast_step import write_fast_step

        write_fast_step(translator.graphs, signatures, folder)
    alone = replace(translator.alone(), pairs=translator.pairs)
    write_card(alone, folder, alone.options({}), "onnx", is_cache=True)
    translate: Any = partial(read_translator(folder).translate, verbose=False)
    check_export(alone, {}, translate)
    if fast:
        check_export(alone, {}, partial(translate, fast=True), int8=True)


def _write_graphs(translator: KerasTranslator, folder: Path, format: str, int8: bool) -> Signatures:
    """Converts the networks, and returns the signatures of the forward ones."""
    groups = signatures_of(translator.graphs)
    if format == "litert":
        write_litert_graphs(groups, folder, int8)
    else:
        from kseq2seq.export.onnx_graphs import write_onnx_graphs  # tf2onnx is slow to import.

        write_onnx_graphs(groups, folder, int8)
    return groups[""]


def _run_portable(
    translator: KerasTranslator,
    folder: Path,
    format: str,
    options: Mapping[str, Any],
    sources: list[str],
) -> list[str]:
    """The folder's outputs. Of a page, or with a user's tokenizer, only the graphs can be run."""
    if format != "web" and all(each.is_built_in for each in _tokenizers(translator)):
        return read_translator(folder).translate(sources, verbose=False)
    card, graphs = translator.card, translator.graphs
    placeholders = card.target_tokenizer.placeholder_ids if card.placeholders else []
    bans, open_runtime = Bans(ban_tables(graphs), placeholders), partial(RUNTIMES[format], folder)
    engine = PortableEngine(open_runtime, bans, graphs.length_ratio, card.has_attention)
    portable = replace(translator, engine=engine, pairs=Translator.pairs)  # type: ignore[arg-type]
    return portable.translate(sources, verbose=False, **options)


def _tokenizers(translator: KerasTranslator) -> list[Tokenizer]:
    first = translator.engine.members[0]
    return [first.source_tokenizer.untagged(), first.target_tokenizer]


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """TensorFlow reports a full disk with an error of its own."""
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(error.message) from None


def _check_applies(
    format: str, translator: KerasTranslator, int8: bool, options: Mapping[str, Any]
) -> None:
    """Refuses what a format cannot do."""
    if format == "tf_saved_model":
        checks.reject_if_on("it needs `format` to be litert, onnx or web.", int8=int8)
        return
    sources = [member.source_tokenizer for member in translator.engine.members]
    program = "translate.js" if format == "web" else "translate.py"
    of_search = {name: value for name, value in options.items() if name not in PORTABLE_OPTIONS}
    checks.reject_if_given(f"this export's {program} lacks it. Export a SavedModel.", **of_search)
    if any(each.vocabulary != sources[0].vocabulary for each in sources):
        raise ValueError(
            f"`format={format}` does not apply to models with different source vocabularies. "
            "Export a SavedModel, or train them in one run, with --models."
        )
    for tokenizer in _tokenizers(translator):
        # A LiteRT file is still of use to an app that brings the tokenizer.
        if not tokenizer.is_built_in and format != "litert":
            raise ValueError(
                f"`format={format}` does not apply to a {type(tokenizer).__name__}, which "
                f"{program} lacks. Export a SavedModel."
            )
        if format == "web" and isinstance(tokenizer, SubwordTokenizer):
            check_subwords(tokenizer)
