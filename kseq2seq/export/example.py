"""An example for the page and the README. The pairs are private, so it is made of tokens."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from itertools import chain, cycle
from typing import Any

from kseq2seq.export.purpose import source_tokens
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.patterns import COMMON, script_of
from kseq2seq.text.pipeline import Pipeline
from kseq2seq.text.tags import split_tags, text_of
from kseq2seq.text.twins import without_twins
from kseq2seq.translator.translator import Translator

_CANDIDATES = 5
_COMMONEST_WORDS = 100
_VOWEL = re.compile("[aeiouаеиоуαειο\u1161-\u1175]")
_FINAL = re.compile("[\u11a8-\u11ff]")  # A Hangul consonant that cannot begin a syllable.


def example_of(model: Translator, options: Mapping[str, Any]) -> tuple[str, str] | None:
    """A source, and what the model writes for it under these options.

    It is none that the model has trained on or that the export's memory answers, and its output has
    no rare word. There is no example if none of the candidates is like that.
    """
    if model.card.habits.task.kind == "sequences":  # Common tokens make no date and no formula.
        return None
    exported = Pipeline(model.memory.exported_rules(model.options(options)))
    read = {text: exported.segments(text)[0] for text in invented_sources(model)}
    are_old = model.has_trained_on([segment.text for segment in read.values()])
    sources = [text for text, old in zip(read, are_old, strict=True) if not old]
    sources = [text for text in sources if not read[text].answer]
    one_output = {name: value for name, value in options.items() if name != "n_best"}
    one_output["memory"] = False
    try:
        outputs = model.translate(sources, verbose=False, **one_output)
    except ValueError:  # No output meets the export's constraints.
        return None
    rare = _rare_words(model.training_pairs)
    pairs = [pair for pair in zip(sources, outputs, strict=True) if not _words(pair[1]) & rare]
    # An output that only copies its source shows little.
    return min(pairs, key=lambda pair: text_of(pair[0]) == pair[1], default=None)


def invented_sources(translator: Translator) -> list[str]:
    """Common words. For a model of letters, they are words invented from common letters."""
    tokenizer, habits = translator.source_tokenizer, translator.card.habits
    tokens = source_tokens(translator)
    if tokenizer.kind == "subword":
        tokens = [token[1:] for token in tokens if token.startswith("▁") and token[1:]]
    scripts = [script_of(token[0]) for token in tokens]
    if habits.scripts:
        main = max(habits.scripts, key=scripts.count)
        tokens = [token for token in tokens if script_of(token[0]) == main] or tokens
    if tokenizer.kind == "character":
        words = _invented_words(tokens)
    else:  # The longer a subword is, the likelier it is a whole word.
        words = sorted(tokens[:_COMMONEST_WORDS], key=len, reverse=True)
    tagged = zip(words[:_CANDIDATES], cycle(_commonest_tags(translator)))
    return [unicodedata.normalize("NFC", word) + habits.stop + tags for word, tags in tagged]


def _invented_words(letters: list[str]) -> list[str]:
    """Words of three syllables, if the script shows which letters are vowels."""
    vowels = [letter for letter in letters if _VOWEL.match(letter)]
    others = [letter for letter in letters if letter not in vowels and not _FINAL.match(letter)]
    in_turns = [*chain(*zip(others, vowels * len(others), strict=False))] or letters
    return ["".join(in_turns[start : start + 6]) for start in range(0, len(in_turns), 2)]


def _commonest_tags(model: Translator) -> list[str]:
    """Sets of tags that training often had, each after a tab. Without the pairs, one known tag."""
    if not (known := model.card.tags):
        return [""]
    counts = Counter(split_tags(source)[1] for source in set(model.training_pairs.sources))
    common = [tags for tags, count in counts.most_common(_CANDIDATES) if count >= COMMON]
    return ["\t" + tags for tags in common or known[:1]]


def _rare_words(pairs: Corpus) -> set[str]:
    texts = without_twins(pairs.sources + pairs.targets)
    counts = Counter(word for text in texts for word in _words(text))
    return {word for word, count in counts.items() if count < COMMON}


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", unicodedata.normalize("NFC", text).lower()))
