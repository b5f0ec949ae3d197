"""The `export` method that models and ensembles share."""

from collections.abc import Callable
from functools import partial
from typing import Any

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import OutputKind, local_path, replacing
from kseq2seq.export.litert import write_litert
from kseq2seq.export.saved_model import write_saved_model
from kseq2seq.inference.graphs import InferenceGraphs

FORMATS = {
    "tf_saved_model": OutputKind(
        "a SavedModel",
        rb"A text is longer than the limit of \d+ tokens",  # The graph holds this message.
        ("saved_model.pb", "fingerprint.pb", "variables"),
    ),
    "litert": OutputKind(
        "a LiteRT export",
        rb'"length_slack"',
        (
            *("text.json", "model.tflite", "rules.npz", "source.model", "target.model"),
            *("translate.py", "requirements.txt"),
        ),
    ),
}

_TEXT_OPTIONS = ("glossary", "memory", "split_sentences")


class Exporter:
    """Takes the place of Keras's `export`, which knows neither text nor search."""

    _graphs: InferenceGraphs

    def export(
        self,
        filepath: FilePath,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: None = None,
        *,
        int8: bool = False,
        **options: Any,
    ) -> None:
        """Writes a folder for serving. If that fails, an older export in the folder stays whole.

        A folder that is no earlier export of this format keeps every file: if a name is taken, the
        export is refused.

        Args:
            filepath: The folder.
            format: `"tf_saved_model"` takes text and gives text, with the search options inside.
                `"litert"` runs without TensorFlow, by the `translate.py` in its folder. It takes
                only the options `glossary` and `split_sentences`.
            int8: For LiteRT, store the weights in eight bits.
        """
        checks.reject_if_given("the signatures are fixed.", input_signature=input_signature)
        path = local_path("filepath", filepath)
        if checks.choice("format", format, FORMATS) == "litert":
            of_search = {name: x for name, x in options.items() if name not in _TEXT_OPTIONS}
            reason = "a LiteRT folder's translate.py has options of its own."
            checks.reject_if_given(reason, **of_search)
            write: Callable[..., None] = partial(write_litert, int8=int8)
        else:
            checks.reject_if_on("it needs `format=litert`.", int8=int8)
            write = write_saved_model
        with replacing(path, FORMATS[format]) as scratch:
            write(self._graphs, scratch, self._graphs.options(options))
        if verbose is not False:
            print(f"Exported the model to {filepath}")
