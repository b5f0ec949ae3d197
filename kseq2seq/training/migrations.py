"""What a run that began in an older format needs in order to go on as it began.

A setting that an older run has no record of needs nothing here. It gets the default of its field
in `runs.settings.Settings`, which is what runs did before there was such a setting.
"""

from typing import Any, NamedTuple

import keras
import numpy as np

KEEP_RARE = (
    "began when vocabularies still kept rare subwords. To resume it, pass keep_rare=True to "
    "`SubwordTokenizer.train`."
)


class OldWays(NamedTuple):
    """How older releases prepared the data. Today's does none of this."""

    splits_at_random: bool = False
    """Validation pairs were drawn without regard to their near copies in training."""

    keeps_rare_subwords: bool = False
    teaches_only_names: bool = False
    """Made-up pairs put placeholders only in the place of words."""

    tunes_without_new_tokens: bool = False


TODAY = OldWays()
WAYS_OF_FORMAT = {1: OldWays(True, True, True, True), 2: OldWays(True, True, True)}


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
