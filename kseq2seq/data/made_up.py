"""Made-up training pairs, which teach a model to pass on what it has never seen.

A made-up pair is a real one in which a source token and the target token that comes from it are
both replaced by one new token. Each class here is an `Augmentation` that finds such tokens. Every
batch draws its own made-up pairs, so an epoch has as many steps as without them.
"""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain

import numpy as np

from kseq2seq.data.alignment import IdPair, Lexicon
from kseq2seq.data.tokenizers import PAD, SubwordTokenizer, Tokenizer
from kseq2seq.pairs.kinds import shared_stretch

_KEPT_LETTERS = 2
"""A stem's last letters decide much of its ending, so they stay."""

_ANY_LETTER = 0.3
"""How much a letter's frequency counts in a draw, beside its fit to the neighbours."""

_PLACEHOLDER_SHARE = 0.1
_FUNCTION_WORDS = 150
_WORD_START = "▁"
_SWAPPED_MARKER = SubwordTokenizer.byte_ids[2]
_NUMBER = r"(?<![<0-9A-Za-z])[0-9]+(?:[.,:][0-9]+)*(?![0-9A-Za-z])"
_WORD = r"[^\W\d]+"


class NewStems:
    """For characters: new letters in the longest stretch that source and target share.

    So `sagen → sagte` may become `lagen → lagte` (after Anastasopoulos and Neubig, 2019).

    Args:
        pairs: The training pairs, in the ids of one shared alphabet.
        tokenizer: The alphabet's tokenizer. Its placeholders, if it has any, are drawn too.
    """

    def __init__(self, pairs: Sequence[IdPair], tokenizer: Tokenizer, share: float = 1) -> None:
        self.share = share
        self._placeholders = np.array(tokenizer.placeholder_ids)
        self._is_letter = np.array([not token.isspace() for token in tokenizer.vocabulary])
        # How often each letter follows each other one. Row 0 stands for the start of a word.
        self._follows = np.full([tokenizer.vocabulary_size] * 2, 1e-9, np.float32)
        for _, target in pairs:
            np.add.at(self._follows, (np.append(0, target[:-1]), target), 1)
        self._letters = self._follows.sum(axis=0)
        self._stretch = lru_cache(maxsize=20_000)(shared_stretch)

    def __call__(self, pair: IdPair, random: np.random.Generator) -> IdPair:
        source, target = (ids.copy() for ids in pair)
        in_source, in_target, length = self._stretch(tuple(source.tolist()), tuple(target.tolist()))
        unused = list(random.permutation(self._placeholders))
        for offset in np.flatnonzero(random.random(max(0, length - _KEPT_LETTERS)) < 0.5):
            place = in_target + int(offset)
            if not self._is_letter[target[place]]:
                continue
            if unused and random.random() < _PLACEHOLDER_SHARE:
                letter = unused.pop()
            else:
                letter = self._draw(pair[1], place, random)
            source[in_source + offset] = target[place] = letter
        return source, target

    def _draw(self, word: np.ndarray, place: int, random: np.random.Generator) -> int:
        """A letter that could stand between these neighbours, so that a vowel replaces a vowel."""
        before, after = word[place - 1] if place else 0, word[place + 1]
        weights = self._follows[before] * self._follows[:, after] / self._letters.clip(1)
        weights = weights / weights.sum() + _ANY_LETTER * self._letters / self._letters.sum()
        ends = np.cumsum(weights * self._is_letter)
        return int(np.searchsorted(ends, random.random() * ends[-1]))


class PlaceholderWords:
    """For subwords: a placeholder in place of a word and of its translation.

    So `I lost my key → J'ai perdu ma clé` may become `I lost my ① → J'ai perdu ma ①`.

    Args:
        pairs: The training pairs, in the ids of one shared vocabulary.
        lexicon: Which target token translates each source token.
        tokenizer: The vocabulary's tokenizer, which has placeholders.
    """

    def __init__(
        self, pairs: Sequence[IdPair], lexicon: Lexicon, tokenizer: Tokenizer, share: float = 1
    ) -> None:
        self.share, tokens = share, tokenizer.vocabulary
        self._placeholders, self._space = tokenizer.placeholder_ids, tokens.index(_WORD_START)
        self._tokens = tokens
        self._translations = _sure_translations(pairs, lexicon, tokens)

    def __call__(self, pair: IdPair, random: np.random.Generator) -> IdPair:
        source, target = (ids.tolist() for ids in pair)
        links = self._links(source, target)
        count = random.geometric(0.6)
        chosen = [links[index] for index in random.permutation(len(links))[:count]]
        for link, placeholder in zip(chosen, random.permutation(self._placeholders), strict=False):
            if link[0] in source and link[1] in target:  # Two words may share one translation.
                for ids, token in zip((source, target), link, strict=True):
                    place = ids.index(token)
                    has_space = self._tokens[token].startswith(_WORD_START)
                    ids[place : place + 1] = [self._space] * has_space + [placeholder]
        return np.array(source, np.int32), np.array(target, np.int32)

    def _links(self, source: list[int], target: list[int]) -> list[tuple[int, int]]:
        """Each word of the source whose translation is a word of the target, with that word."""
        return [
            (token, translation)
            for token in source
            if (translation := self._translations.get(token, PAD)) in target
            and self._is_one_word(token, source)
            and self._is_one_word(translation, target)
        ]

    def _is_one_word(self, token: int, ids: list[int]) -> bool:
        """Whether the token occurs once, as a word of its own. A Korean particle may follow it."""
        place, text = ids.index(token), self._tokens[token]
        if ids.count(token) > 1 or not text.removeprefix(_WORD_START).isalnum():
            return False
        before, after = (self._text_at(ids, place + step) for step in (-1, 1))
        is_hangul = unicodedata.name(text[0], "").startswith("HANGUL")
        ends_a_word = before[-1].isalnum() and (is_hangul or _joins_the_word_before(text))
        return not (ends_a_word or _joins_the_word_before(after))

    def _text_at(self, ids: list[int], place: int) -> str:
        """The token at a position; or a space, beyond the text or among its tags."""
        is_text = 0 <= place < len(ids) and ids[place] < len(self._tokens)
        return self._tokens[ids[place]] if is_text else " "


class WrappedWords(PlaceholderWords):
    """For subwords: placeholders beside a word and its translation, as tags and emoji stand.

    So `I lost my key → J'ai perdu ma clé` may become `I lost my ① key② → J'ai perdu ma ① clé②`.
    """

    def __call__(self, pair: IdPair, random: np.random.Generator) -> IdPair:
        source, target = (ids.tolist() for ids in pair)
        if not (links := self._links(source, target)):
            return pair
        link = links[random.integers(len(links))]
        opening, closing, *_ = random.permutation(self._placeholders)
        before = [self._space, opening]
        after = [closing] if random.random() < 0.7 else []
        for ids, token in zip((source, target), link, strict=True):
            place = ids.index(token)
            ids[place : place + 1] = [*before, token, *after]
        return np.array(source, np.int32), np.array(target, np.int32)


class HiddenNumbers:
    """For subwords: a placeholder in place of each number, which is how `translate` shows them.

    So `3명 있다 → There are three` may become `①명 있다 → There are ①`. Few pairs have a number, so
    most of those are varied.
    """

    share = 0.8

    def __init__(self, pairs: Sequence[IdPair], tokenizer: Tokenizer) -> None:
        self._tokens, self._placeholders = tokenizer.vocabulary, tokenizer.placeholder_ids
        self._space = self._tokens.index(_WORD_START)
        self._digits = {
            i for i, token in enumerate(self._tokens) if re.fullmatch("▁?[0-9]+", token)
        }
        self._spellings = self._find_spellings(pairs)

    def __call__(self, pair: IdPair, random: np.random.Generator) -> IdPair:
        source = pair[0].tolist()
        if self._digits.isdisjoint(source):
            return pair
        target = pair[1].tolist()
        numbers = self._find(_NUMBER, source)
        for number, placeholder in zip(
            numbers, random.permutation(self._placeholders), strict=False
        ):
            in_target = self._find(f"{_NUMBER}|{_WORD}", target)
            if place := in_target.get(number) or in_target.get(self._spellings.get(number, "")):
                for ids, span in ((source, self._find(_NUMBER, source)[number]), (target, place)):
                    has_space = self._tokens[ids[span.start]].startswith(_WORD_START)
                    ids[span] = [self._space, placeholder] if has_space else [placeholder]
        return np.array(source, np.int32), np.array(target, np.int32)

    def _find(self, pattern: str, ids: list[int]) -> dict[str, slice]:
        """Each match in the text that the tokens spell, and which of the tokens spell it."""
        tokens = [self._tokens[i] if i < len(self._tokens) else " " for i in ids]  # Tags are blank.
        ends = [*accumulate(map(len, tokens))]
        spans = {
            found[0]: slice(bisect_right(ends, found.start()), bisect_left(ends, found.end()) + 1)
            for found in re.finditer(pattern, "".join(tokens))
        }
        # A token may also hold what stands beside the match, as "0." does.
        return {
            text: x for text, x in spans.items() if "".join(tokens[x]).strip(_WORD_START) == text
        }

    def _find_spellings(self, pairs: Sequence[IdPair]) -> dict[str, str]:
        """For each number that targets spell out, the word that goes with it most faithfully."""
        targets_with: Counter[str] = Counter()
        spelled_out: dict[str, list[list[str]]] = defaultdict(list)
        for source, target in {tuple(s.tolist()): t.tolist() for s, t in pairs}.items():
            words = [*self._find(_WORD, target)]
            targets_with.update(words)
            numbers = [] if self._digits.isdisjoint(source) else [*self._find(_NUMBER, [*source])]
            if len(numbers) == 1 and not self._find(_NUMBER, target):
                spelled_out[numbers[0]].append(words)
        spellings = {}
        for number, targets in spelled_out.items():
            # Dice's coefficient is 1 if a word and the number only ever occur together.
            dice = {
                word: 2 * count / (len(targets) + targets_with[word])
                for word, count in Counter(chain(*targets)).items()
                if count >= 3
            }
            if max(dice.values(), default=0) > 0.1:
                spellings[number] = max(dice, key=dice.__getitem__)
        return spellings


class SwappedPairs:
    """For subwords: the pair from its target to its source, after a marker that says so.

    Writing the source's language teaches the shared embeddings what reading it alone does not.
    """

    def __init__(self, share: float) -> None:
        self.share = share

    def __call__(self, pair: IdPair, random: np.random.Generator) -> IdPair:
        source, target = pair
        return np.insert(target, 0, _SWAPPED_MARKER), source


def _joins_the_word_before(token: str) -> bool:
    """Whether it begins with a digit, or with a letter of a script that has case, and so spaces."""
    return token[0].isdigit() or token[0].lower() != token[0].upper()


def _sure_translations(
    pairs: Sequence[IdPair], lexicon: Lexicon, tokens: list[str]
) -> dict[int, int]:
    """For each source token that usually gives one and the same content word, that word's id."""
    best = lexicon.best()
    share_of_source = best.counts / np.bincount(lexicon.sources, lexicon.counts)[best.sources]
    share_of_target = best.counts / np.bincount(lexicon.targets, lexicon.counts)[best.targets]
    # A word may have many forms in the source, as in Korean, so the second threshold is low.
    is_sure = (best.counts >= 1) & (share_of_source >= 0.3) & (share_of_target >= 0.03)
    is_sure &= (best.sources != PAD) & (best.sources < len(tokens))  # Tags come after the tokens.
    is_sure &= ~np.isin(best.targets, _function_words(pairs, tokens))
    return dict(zip(best.sources[is_sure].tolist(), best.targets[is_sure].tolist(), strict=True))


def _function_words(pairs: Sequence[IdPair], tokens: list[str]) -> list[int]:
    """The commonest target tokens, such as articles, whose place no name takes."""
    counts = Counter(token for _, target in pairs for token in target.tolist())
    openings = Counter(int(target[0]) for _, target in pairs)

    def is_name(token: int) -> bool:
        has_capital = tokens[token][1:].istitle() and len(tokens[token]) > len("▁It")
        return has_capital and openings[token] <= 0.9 * counts[token]

    commonest = counts.most_common(min(_FUNCTION_WORDS, len(counts) // 5))
    return [token for token, _ in commonest if not is_name(token)]
