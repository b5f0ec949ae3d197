"""The search options: one list for Python, the command line and an export."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.fields import flag

MAX_BEAM_SIZE = 10_000
MAX_OUTPUT_LENGTH = 4096
MAX_GLOSSARY_CHARACTERS = 20_000

LENGTH_SLACK = 10
"""An output may have this many tokens more than the source's length times the length ratio."""

KERAS_OPTIONS = (
    *("min_length", "no_repeat_ngram_size", "coverage_penalty", "mbr_samples"),
    *("prefixes", "required", "banned"),
)
"""The options that only the `tf.function` search has."""


class Constraints(NamedTuple):
    """The options that may differ from input to input. Each is None, or has a row per input."""

    prefixes: Any = None
    required: Any = None
    banned: Any = None

    def given(self) -> dict[str, Any]:
        """The constraints that are not None, by name."""
        return {name: value for name, value in self._asdict().items() if value is not None}

    def map(self, function: Callable[[Any], Any]) -> "Constraints":
        """The constraints, with `function` applied to each that is given."""
        return Constraints(**{name: function(value) for name, value in self.given().items()})


MAX_CHARACTERS = Constraints(prefixes=4096, required=200, banned=2000)
"""The limits for one input."""


class SearchKeywords(TypedDict, total=False):
    """`SearchOptions` as keywords, so that a type checker knows their names."""

    beam_size: int
    n_best: int
    length_penalty: float
    max_length: int | None
    min_length: int
    no_repeat_ngram_size: int
    coverage_penalty: float
    mbr_samples: int
    fast: bool
    split_sentences: bool | None
    memory: Any
    glossary: Mapping[str, str] | None
    prefixes: str | Sequence[str] | None
    required: Sequence[str] | Sequence[Sequence[str]] | None
    banned: Sequence[str] | Sequence[Sequence[str]] | None


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """What `translate`, `search` and `export` take as keywords. Every length counts eos.

    `prefixes` is one text and `required` and `banned` are lists of texts, which hold for every
    input. `translate` and `search` also take a list of such values, with one for each input.

    `memory` is a `Corpus`, a dictionary or the path of a table. `False` also turns off the
    corrections and the training pairs of a model that was opened from its folder.

    A model from `train` may have its own defaults for `beam_size` and `length_penalty`.
    """

    beam_size: int = flag(5, int, "how many prefixes to keep; 1 is greedy decoding")
    n_best: int = flag(1, int, "how many hypotheses to return for each input")
    length_penalty: float = flag(1.0, float, "α in the score, log probability / length^α")
    max_length: int | None = flag(
        None, int, "the most tokens in an output; by default it follows the source's length"
    )
    min_length: int = flag(0, int, "the fewest tokens in an output")
    no_repeat_ngram_size: int = flag(0, int, "never write a run of this many tokens twice")
    coverage_penalty: float = flag(0.0, float, "β: what unattended source tokens cost")
    mbr_samples: int = flag(
        0, int, "instead of a beam, draw this many samples and take the one most like the others"
    )
    fast: bool = flag(False, bool, "search approximately, and several times as quickly")
    split_sentences: bool | None = flag(
        None, bool, "read sentence by sentence, or word by word; by default, as in training"
    )
    memory: Any = flag(None, Path, "pairs that are answered as written")
    glossary: Any = flag(None, dict, "terms, and what to write in their place")
    prefixes: Any = flag(None, str, "how the output must begin")
    required: Any = flag(None, list, "a phrase that the output must hold")
    banned: Any = flag(None, list, "a phrase that the output must not hold")

    def __post_init__(self) -> None:
        checks.integer("n_best", self.n_best, 1, MAX_BEAM_SIZE)
        checks.integer("beam_size", self.beam_size, 1, MAX_BEAM_SIZE)
        if self.n_best > self.beam_size:
            raise ValueError(
                f"`n_best={self.n_best}` needs a `beam_size` at least as large; "
                f"got {self.beam_size}."
            )
        checks.number("length_penalty", self.length_penalty, 0, 10)
        if self.max_length is not None:
            checks.integer("max_length", self.max_length, 1, MAX_OUTPUT_LENGTH)
        checks.integer("min_length", self.min_length, 0, self.max_length or MAX_OUTPUT_LENGTH)
        checks.integer("no_repeat_ngram_size", self.no_repeat_ngram_size, 0, 100)
        checks.number("coverage_penalty", self.coverage_penalty, 0, 100)
        checks.integer("mbr_samples", self.mbr_samples, 0, 512)
        checks.choice("fast", self.fast, (True, False))
        phrases = {"prefixes": self.prefixes, "required": self.required}
        if checks.choice("split_sentences", self.split_sentences, (True, False, None)):
            reason = "with `split_sentences`, an output is made of several searches."
            checks.reject_if_given(reason, **phrases)
        if self.glossary is not None:
            _check_glossary(self.glossary)
            if self.glossary:
                checks.reject_if_given("it cannot see the terms of a `glossary`.", **phrases)

    @classmethod
    def of(cls, options: Mapping[str, Any], **defaults: Any) -> "SearchOptions":
        """From a caller's keywords. Left to itself, the beam widens to hold `n_best`."""
        known = [option.name for option in fields(cls)]
        if unknown := [name for name in options if name not in known]:
            raise ValueError(
                f"`{unknown[0]}` is not a search option; those are {', '.join(known)}."
            )
        if options.get("mbr_samples"):
            refuse_ranking(options, "`mbr_samples` draws samples instead of keeping a beam.")
        n_best = checks.integer("n_best", options.get("n_best", 1))
        defaults["beam_size"] = max(defaults.get("beam_size", cls.beam_size), n_best)
        return cls(**{**defaults, **options})

    def traced(self) -> "SearchOptions":
        """The options that a graph is traced for. It takes constraints and lengths as inputs."""
        of_texts: Any = dict.fromkeys(
            [*Constraints._fields, "glossary", "memory", "split_sentences"]
        )
        return replace(self, min_length=0, max_length=None, **of_texts)

    def constraints(self, count: int | None) -> Constraints:
        """Arrays of texts, with a row for each input. Blank texts fill up the short rows.

        Args:
            count: How many inputs there are. With None there is one row, for all inputs.
        """
        given = Constraints(self.prefixes, self.required, self.banned).given()
        tables = {name: _table(name, value, count) for name, value in given.items()}
        return Constraints(**{name: table for name, table in tables.items() if any(table.flat)})


def refuse_ranking(options: Mapping[str, Any], reason: str) -> None:
    """Refuses the options that only a beam can obey."""
    names = ("beam_size", "n_best", "length_penalty", "coverage_penalty", "required")
    checks.reject_if_given(reason, **{name: options.get(name) for name in names})
    checks.reject_if_on(reason, fast=options.get("fast"))


def _check_glossary(glossary: Any) -> None:
    checks.instance("glossary", glossary, Mapping, '{"고양이": "cat"}')
    for term, translation in glossary.items():
        if not all(isinstance(text, str) and text.strip() for text in (term, translation)):
            raise ValueError(
                f"`glossary` maps {term!r:.40} to {translation!r:.40}. Both must be text, and "
                "neither blank."
            )
    if (size := sum(map(len, glossary))) > MAX_GLOSSARY_CHARACTERS:
        raise ValueError(
            f"The terms of `glossary` have {size:,} characters; the limit is "
            f"{MAX_GLOSSARY_CHARACTERS:,}. Keep those that matter to these texts."
        )


def _table(name: str, value: Any, count: int | None) -> np.ndarray:
    if name == "prefixes":
        is_shared = isinstance(value, str)
        rows = [[text] for text in checks.texts(name, [value] if is_shared else value)]
    else:
        items = list(value) if isinstance(value, list | tuple) else checks.texts(name, value)
        is_shared = all(isinstance(item, str) for item in items)
        rows = [checks.texts(name, row) for row in ([items] if is_shared else items)]
    if not is_shared:
        if count is None:
            raise ValueError(
                f"`{name}` has a value for each input, but an export's inputs come later. "
                "Give one value for all, or pass these to the signature `guided`."
            )
        checks.same_length(texts=range(count), **{name: rows})
    table = np.full([len(rows), max([1, *map(len, rows)])], "", object)
    limit = getattr(MAX_CHARACTERS, name)
    for line, row in zip(table, rows, strict=True):
        if sum(map(len, row)) > limit:
            raise ValueError(
                f"`{name}` has {sum(map(len, row)):,} characters for one input; the limit is "
                f"{limit:,}. Keep those that matter to that input."
            )
        line[: len(row)] = row
    table = np.broadcast_to(table, [1 if count is None else count, table.shape[1]])
    return table[:, 0] if name == "prefixes" else table
