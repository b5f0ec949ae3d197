"""What a run that began in an older format needs in order to go on.

A setting that an older run has no record of needs nothing here. It gets the default of its field
in `runs.settings.Settings`, which is what runs did before there was such a setting.
"""

from typing import Any

import keras
import numpy as np

from kseq2seq.data.tokenizers import SubwordTokenizer, Tokenizer

RARE_SUBWORDS = (
    "began when vocabularies still kept rare subwords. To resume it, train its tokenizer with "
    "`kseq2seq.training.migrations.subwords_of_format_2`, in place of `SubwordTokenizer.train`."
)


def subwords_of_format_2(texts: list[str], **options: Any) -> Tokenizer:
    """The vocabulary that formats 1 and 2 learned. A run that has saved no model lacks it."""

    class WithRarePieces(SubwordTokenizer):
        _learn = SubwordTokenizer._learn_all_pieces

    return SubwordTokenizer.from_config(WithRarePieces.train(texts, **options).get_config())


def upgraded_state(state: dict[str, Any], version: int) -> dict[str, Any]:
    """The state in a checkpoint of this format, as today's `RunState` holds it."""
    if state["settings"].get("sampled_softmax", 0) is None:  # A fine-tuned model that copies.
        state["settings"]["sampled_softmax"] = 0
    if version < 3:  # Validation's `split_sentences` was off by default, and now follows the model.
        state["settings"] = {
            name: value
            for name, value in state["settings"].items()
            if value or not name.endswith(".split_sentences")
        }
    return {"began_in": version} | state


def named_values(
    values: dict[str, np.ndarray], model: keras.Model, variables: dict[str, keras.Variable]
) -> dict[str, np.ndarray]:
    """A checkpoint's values under the names of `variables`. Formats 1 and 2 numbered them."""
    in_order = [*model.variables, *model.optimizer.variables, *model.metrics_variables]
    if "arr_0" not in values or len(values) != len(in_order):
        return values
    names = {id(variable): name for name, variable in variables.items()}
    return {names[id(variable)]: values[f"arr_{i}"] for i, variable in enumerate(in_order)}
