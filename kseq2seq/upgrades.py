"""What older formats have stored, as today's code reads it. No other module compares formats.

It needs no TensorFlow, and it rewrites no file.

A setting that an older run has no record of needs nothing here. It gets the default of its field
in `Settings`, which is what runs did before there was such a setting.
"""

from typing import Any, NamedTuple

from kseq2seq.common.version import FORMAT_VERSION, check_format
from kseq2seq.folder import RunFolder, first_config, read_json, stored_config
from kseq2seq.text.habits import Task

Stored = dict[str, Any]

RARE_SUBWORDS = (
    "began when vocabularies still kept rare subwords. To resume it, train its tokenizer with "
    "`kseq2seq.training.migrations.subwords_of_format_2`, in place of `SubwordTokenizer.train`."
)


class Conventions(NamedTuple):
    """What training has changed without a setting. A stopped run goes on as it began."""

    adds_new_tokens: bool
    splits_by_twins: bool
    keeps_rare_subwords: bool
    makes_up_numbers_and_tags: bool
    thins_blanks: bool
    rounds_shapes: bool


def conventions(began_in: int) -> Conventions:
    """The conventions of a run that began in this format."""
    return Conventions(
        adds_new_tokens=began_in >= 2,
        splits_by_twins=began_in >= 3,
        keeps_rare_subwords=began_in < 3,
        makes_up_numbers_and_tags=began_in >= 3,
        thins_blanks=began_in < 5,
        rounds_shapes=began_in >= 5,
    )


CURRENT = conventions(FORMAT_VERSION)


def run_state(stored: Stored, subject: str) -> Stored:
    """A checkpoint's header, as the fields of `RunState`."""
    check_format(version := stored.pop("format_version"), subject)
    if version < 3:  # Validation's `split_sentences` was off by default, and now follows the model.
        stored["settings"] = {
            name: value
            for name, value in stored["settings"].items()
            if value or not name.endswith(".split_sentences")
        }
    return {"began_in": version} | stored


def named_values(values: Stored, names_in_order: list[str]) -> Stored:
    """A checkpoint's values under the names of their variables. Formats 1 and 2 numbered them."""
    if "arr_0" not in values or len(values) != len(names_in_order):
        return values
    return {name: values[f"arr_{number}"] for number, name in enumerate(names_in_order)}


def model_config(stored: Stored) -> Stored:
    """A `Seq2Seq`'s configuration. `lists_rare_words` says if its known words may be private."""
    config = dict(stored)
    check_format(version := config.pop("format_version"), "This model")
    observed = dict(config.get("observed") or {})
    habits, scores = observed.get("habits"), observed.get("scores") or {}
    if habits and not habits.get("task"):  # Formats 3 and 4 stored none.
        observed["habits"] = habits | {"task": Task.guess(habits["unit"], scores.get("metric"))}
    if scores.get("word list"):  # Format 3 stored what was chosen for a list that the file lacks.
        search_defaults = {"beam_size": 8} if scores["models"] > 1 else {}
        observed |= {"search_defaults": search_defaults, "scores": None}
    return config | {"observed": observed, "lists_rare_words": version < 3}


def ensemble_config(stored: Stored) -> Stored:
    """An `Ensemble`'s configuration. Up to format 3, its first model held the tuning."""
    if "tuning" in stored:
        return stored
    return stored | {"tuning": model_config(stored["models"][0]["config"])["observed"]}


def word_list(folder: RunFolder) -> Stored:
    """The folder's word list. Format 3 had one tuning for all lists, and scores in the model."""
    if "tuning" in (stored := read_json(folder.word_list)):
        return stored
    scores = first_config(folder.model)["observed"].get("scores")
    search_defaults = {"beam_size": 16, "length_penalty": 0.0}
    return stored | {"tuning": {"search_defaults": search_defaults, "scores": scores}}


def first_model(folder: RunFolder) -> Stored | None:
    """A run's first model without its weights. Up to format 3, only a saved model held that."""
    if folder.vocabularies.exists():
        return read_json(folder.vocabularies)
    return stored_config(folder.first_model) if folder.first_model.exists() else None


def finished_stages(folder: RunFolder) -> dict[str, bool]:
    """For each stage of a run of `train`, in order, whether it has ended."""
    if folder.stage_record.exists():
        return read_json(folder.stage_record)
    # Up to format 3 there was no record, and the last stage left its scores in the model.
    if folder.model.exists() and first_config(folder.model)["observed"].get("scores"):
        return {"search": True}
    return {"model-1": True, "search": False} if folder.first_model != folder.model else {}
