"""`export`: a translator as a folder that runs without kseq2seq."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import OutputKind, check_replaceable, local_path, replacing
from kseq2seq.data.tokenizers import SubwordTokenizer
from kseq2seq.export.description import kind_of
from kseq2seq.export.litert import write_litert_graphs
from kseq2seq.export.notices import NOTICES, NOTICES_FILE
from kseq2seq.export.program import PROGRAM_FILES, write_program
from kseq2seq.export.readme import README, readme_of
from kseq2seq.export.saved_model import write_saved_model
from kseq2seq.export.signatures import Signatures, signatures_of
from kseq2seq.export.web import SITE_FILES, check_subwords, write_site
from kseq2seq.export.web_runtime import runtime_files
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

_PORTABLE_OPTIONS = ("beam_size", "length_penalty", "glossary", "memory", "split_sentences")


def export(
    translator: Translator,
    filepath: FilePath,
    format: str = "tf_saved_model",
    verbose: bool | None = None,
    input_signature: None = None,
    *,
    int8: bool = False,
    languages: Sequence[str] | None = None,
    **options: Any,
) -> None:
    """Writes a folder for serving. If that fails, an older export in the folder stays whole.

    A folder that is no earlier export of this format keeps every file: if a name is taken, the
    export is refused.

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
    chosen = translator.options(options)
    check_replaceable(path, kind)
    # The user may have added files with these names to an export that lacked them.
    check_replaceable(path / "README.md", README)
    if format == "web":
        check_replaceable(path / NOTICES_FILE, NOTICES)
    write_graphs = _onnx_writer(format) if format in ("onnx", "web") else write_litert_graphs
    runtime = runtime_files() if format == "web" else {}

    with replacing(path, kind) as folder, _as_os_errors():
        if format == "tf_saved_model":
            write_saved_model(translator, folder, chosen)
        else:
            write_graphs(signatures_of(translator), folder, int8)
            if format == "web":
                write_site(translator, folder, chosen, path.resolve().name, runtime)
            else:
                write_program(translator, folder, chosen, format)
        readme = readme_of(translator, format, int8, options)
        (folder / "README.md").write_text(readme, encoding="utf-8", errors="replace")
    if verbose is not False:
        print(f"Exported the model to {filepath}")


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """TensorFlow reports a full disk with an error of its own."""
    try:
        yield
    except tf.errors.OpError as error:
        raise OSError(error.message) from None


def _check_applies(
    format: str, translator: Translator, int8: bool, options: dict[str, Any]
) -> None:
    """Refuses what a format cannot do."""
    if format == "tf_saved_model":
        checks.reject_if_on("it needs `format` to be litert, onnx or web.", int8=int8)
        return
    sources = translator.codec.source_tokenizers
    program = "translate.js" if format == "web" else "translate.py"
    of_search = {name: value for name, value in options.items() if name not in _PORTABLE_OPTIONS}
    checks.reject_if_given(f"this export's {program} lacks it. Export a SavedModel.", **of_search)
    if any(each.vocabulary != sources[0].vocabulary for each in sources):
        raise ValueError(
            f"`format={format}` does not apply to models with different source vocabularies. "
            "Export a SavedModel, or train them in one run, with --models."
        )
    for tokenizer in (sources[0].untagged(), translator.codec.target_tokenizer):
        # A LiteRT file is still of use to an app that brings the tokenizer.
        if kind_of(tokenizer) == "custom" and format != "litert":
            raise ValueError(
                f"`format={format}` does not apply to a {type(tokenizer).__name__}, which "
                f"{program} lacks. Export a SavedModel."
            )
        if format == "web" and isinstance(tokenizer, SubwordTokenizer):
            check_subwords(tokenizer)


def _onnx_writer(format: str) -> Callable[[dict[str, Signatures], Path, bool], None]:
    try:
        from kseq2seq.export.onnx_graphs import write_onnx_graphs
    except ImportError:
        raise ValueError(
            f'`format={format}` needs the `onnx` extra: pip install ".[onnx]" in the clone.'
        ) from None
    return write_onnx_graphs
