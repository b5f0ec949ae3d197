"""What older formats have stored, as today's code reads it. No other module compares formats.

A setting that an older run has no record of needs nothing here. It gets the default of its field
in `Settings`, which is what runs did before there was such a setting.
"""

from typing import Any, NamedTuple

from kseq2seq.common.version import FORMAT_VERSION, check_format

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
