"""What kind of pairs a corpus holds, as far as counting can tell."""

import unicodedata

from kseq2seq.data.corpus import Corpus
from kseq2seq.data.made_up import shared_stretch
from kseq2seq.data.tags import text_of

_UNSPACED_SCRIPTS = (
    *("HANGUL", "CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH", "BOPOMOFO", "YI "),
    *("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN", "TAI ", "NEW TAI", "JAVANESE", "BALINESE"),
)
"""How the Unicode names of their characters begin."""


def preset_notice(corpus: Corpus, preset: str) -> str | None:
    """Names a better preset, if the pairs are plainly of another kind than `preset` is for."""
    sample = corpus[:: 1 + len(corpus) // 500]
    texts = [*map(text_of, sample.sources)]
    longest_word = 6 if is_unspaced(texts) else 30
    are_words = [" " not in text.strip() and len(text) <= longest_word for text in texts]
    are_sentences = [len(text.split()) >= 3 for text in texts]
    if sum(are_words) >= 0.9 * len(texts):
        parts = " ".join(sample.targets).split()
        if len(parts) >= 2.5 * len(texts) and sum(map(len, parts)) <= 3 * len(parts):
            kind, fitting = "words and their sounds", ["g2p"]
        else:
            kind, fitting = "single words", ["words"] if shares_stems(sample) else ["words", "g2p"]
    elif 2 * sum(are_sentences) > len(texts):
        kind, fitting = "sentences", ["translation", "translation-best", "dialogue"]
    else:
        return None
    advice = f"These pairs look like {kind}, which --preset {fitting[0]} suits better."
    return None if preset in fitting else advice


def is_unspaced(texts: list[str]) -> bool:
    """Whether much of the text is in a script whose spaces, if it has any, do not mark words."""
    sample = unicodedata.normalize("NFC", "".join(texts[:: 1 + len(texts) // 2000]))
    names = (unicodedata.name(character, "") for character in sample)
    return 3 * sum(name.startswith(_UNSPACED_SCRIPTS) for name in names) > len(sample)


def shares_stems(corpus: Corpus) -> bool:
    """Whether most targets hold a stretch of their source, as a word's forms hold its stem."""
    sample = corpus[:: 1 + len(corpus) // 500]
    pairs = (
        [unicodedata.normalize("NFD", text_of(text))[:200] for text in pair] for pair in sample
    )
    return 4 * sum(shared_stretch(*pair)[2] >= 3 for pair in pairs) > len(sample)


def are_spaced_phonemes(corpus: Corpus) -> bool:
    """Whether the targets are sounds with spaces between them, not spellings of several words."""
    if 2 * sum(" " in target for target in corpus.targets) <= len(corpus):
        return False
    parts = unicodedata.normalize("NFD", " ".join(corpus.targets)).split()
    outnumber_words = len(parts) > 1.5 * sum(len(source.split()) for source in corpus.sources)
    return outnumber_words or sum(map(len, parts)) <= 3 * len(parts)
