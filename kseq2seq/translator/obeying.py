"""Makes what bypasses the search obey its options too: answers from memory, and hidden names.

A stored answer is dropped only if it violates a search option. One that the user has given for
this very purpose, as a correction or as `memory`, is dropped only if it holds a banned phrase.
"""

import unicodedata
from dataclasses import replace
from itertools import chain, compress

import numpy as np

from kseq2seq.search.options import Constraints, SearchOptions
from kseq2seq.text.pipeline import Pipeline, Segment
from kseq2seq.text.tokenizer import PlainTokenizer
from kseq2seq.translator.card import Card
from kseq2seq.translator.memory import Memory


def check_constraints(tokenizer: PlainTokenizer, constraints: Constraints) -> None:
    """Refuses constraints that no output could meet, with the reason."""
    spelled = constraints.map(lambda table: as_in_output(tokenizer, table))
    for name, table in constraints._replace(banned=None).given().items():
        texts = sorted(set(table.flat))
        if text := next(compress(texts, tokenizer.unseen_tokens(texts)), None):
            raise ValueError(
                f"`{name}` holds {text!r:.60}, which the model's vocabulary cannot write. "
                "Leave it out, or train with subwords."
            )
        for row, patterns in enumerate(spelled.banned or ()):
            for ban, pattern in zip(constraints.banned[row], patterns, strict=True):
                if pattern and any(pattern in text for text in getattr(spelled, name)[row]):
                    raise ValueError(
                        f"For text {row + 1:,}, `{name}` holds {ban!r:.60}, which is `banned`. "
                        "Drop one of the two."
                    )


def as_in_output(tokenizer: PlainTokenizer, table: np.ndarray) -> list[list[str]]:
    """Each row's phrases as an output would show them. A space at an end is a word's boundary."""

    def shown(phrase: str) -> str:
        text = unicodedata.normalize("NFC", tokenizer.normalize(phrase))
        before, after = (
            end == " " or tokenizer.kind == "word" for end in (phrase[:1], phrase[-1:])
        )
        return text and " " * before + text + " " * after

    return [[*map(shown, row)] for row in table.reshape(len(table), -1)]


def obeying(
    card: Card,
    memory: Memory,
    options: SearchOptions,
    segments: list[list[Segment]],
    bans: list[list[str]],
) -> list[list[Segment]]:
    """The segments of each text, given its banned phrases as an output would show them."""
    misshapen = _misshapen(
        card, options, {answer for x in chain(*segments) for answer, _ in x.answers}
    )
    if not (misshapen or options.glossary or any(bans)):
        return segments
    given = memory.pipeline(options, with_training_pairs=False)
    plain = memory.pipeline(replace(options, memory=False), with_training_pairs=False)

    def obeys(segment: Segment, answer: str, banned: list[str], is_given: bool) -> bool:
        shown = f" {answer.lower() if card.target_tokenizer.lowercase else answer} "
        if any(phrase in shown for phrase in banned):
            return False
        return is_given or (answer not in misshapen and _has_terms(plain, segment, answer))

    def settled(segment: Segment, banned: list[str], is_given: bool) -> list[Segment]:
        answers = [each for each in segment.answers if obeys(segment, each[0], banned, is_given)]
        if segment.answers and not answers:
            parts = _read_again(segment, plain if is_given else given)
            return [each for part in parts for each in settled(part, banned, is_given=True)]
        if segment.text and any(_may_hide(segment, phrase) for phrase in banned):
            whole = plain.whole(_with_tags(segment, plain))
            segment = Segment(
                segment.source, whole.text, before=segment.before, after=segment.after
            )
        return [segment._replace(answers=answers)]

    return [
        [each for segment in of_text for each in settled(segment, banned, is_given=False)]
        for of_text, banned in zip(segments, bans, strict=True)
    ]


def _misshapen(card: Card, options: SearchOptions, answers: set[str]) -> set[str]:
    """The answers that are too long or too short, or that repeat a run of tokens."""
    size = options.no_repeat_ngram_size
    if not (options.max_length or options.min_length or size):
        return set()

    def fits(ids: list[int]) -> bool:
        runs = [tuple(ids[at : at + size]) for at in range(len(ids) - size + 1)] if size else []
        is_in_range = options.min_length <= len(ids) + 1 <= (options.max_length or len(ids) + 1)
        return is_in_range and len(set(runs)) == len(runs)

    rows = card.target_tokenizer.to_ids(listed := [*answers])
    return {answer for answer, ids in zip(listed, rows, strict=True) if not fits(ids.tolist())}


def _has_terms(plain: Pipeline, segment: Segment, answer: str) -> bool:
    """Whether the answer holds the glossary's translation of each term in the source."""
    parts = plain.segments(segment.source) if plain.rules.glossary else []
    passed = " ".join(text for part in parts for text in (part.before, *part.originals, part.after))
    return all(term in answer for term in plain.rules.glossary.values() if term in passed)


def _may_hide(segment: Segment, phrase: str) -> bool:
    """Whether restoring a name or the case could bring in a phrase that search never saw."""
    in_name = any(phrase in f" {name} " or name in phrase for name in segment.originals)
    return in_name or bool(segment.case and phrase != phrase.lower())


def _read_again(segment: Segment, pipeline: Pipeline) -> list[Segment]:
    parts = pipeline.segments(_with_tags(segment, pipeline))
    parts[0] = parts[0]._replace(before=segment.before + parts[0].before)
    parts[-1] = parts[-1]._replace(after=parts[-1].after + segment.after)
    return parts


def _with_tags(segment: Segment, pipeline: Pipeline) -> str:
    return segment.source + pipeline.cut_off_tags(segment.text)[1]
