"""The `export` method that models and ensembles share."""

from pathlib import Path
from typing import Any

from kseq2seq import checks
from kseq2seq.checks import FilePath
from kseq2seq.export.litert import write_litert
from kseq2seq.export.saved_model import write_saved_model
from kseq2seq.inference.graphs import InferenceGraphs
from kseq2seq.search.options import SearchOptions

FORMATS = ("tf_saved_model", "litert")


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
        """Writes a folder for serving.

        Args:
            filepath: The folder.
            format: `"tf_saved_model"` takes text and gives text, with the search options inside.
                `"litert"` is for devices, and leaves the search to its caller.
            int8: For LiteRT, store the weights in eight bits.
        """
        checks.reject_if_given("the signatures are fixed.", input_signature=input_signature)
        if checks.choice("format", format, FORMATS) == "litert":
            checks.reject_if_given("the caller of a LiteRT model does the search.", **options)
            write_litert(self._graphs, Path(filepath), int8)
        else:
            checks.reject_if_given("it needs `format=litert`.", int8=int8 or None)
            settings = SearchOptions.of(options)
            write_saved_model(self._graphs, Path(filepath), settings)
        if verbose is not False:
            print(f"Exported the model to {filepath}")
