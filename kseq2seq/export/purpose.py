"""What a model is for and how good it is, in words. They hold no training text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kseq2seq.search.options import SearchOptions
from kseq2seq.text.patterns import script_of
from kseq2seq.text.tokenizer import PlainTokenizer
from kseq2seq.translator.translator import Translator

_SCORE_WORDINGS = {
    "sequence_error_rate": ("it was exactly right {} of the time", "{:.1f}%"),
    "token_error_rate": ("it got about {} of the letters or words right", "{:.1f}%"),
    "bleu": ("its BLEU score was {} out of 100", "{:.1f}"),
    "chrf": ("its chrF score was {} out of 100", "{:.1f}"),
}


def purpose_of(translator: Translator, split_sentences: bool | None) -> str:
    """One sentence on what the model reads and writes."""
    if translator.card.habits.task.kind == "sequences":
        return "This model rewrites sequences, such as numbers, codes or formulas."
    source_script, target_script = _scripts(translator)
    unit = unit_of(translator, split_sentences)
    sentence = "This model reads text"
    if source_script:
        sentence += f" in {source_script} script"
    if unit != "text" and not translator.card.tags:
        sentence += f", {unit} by {unit}"
    if translator.card.habits.writes_sounds:
        sentence += ", and writes how it is pronounced"
    elif translator.card.tags:
        sentence += ", and writes the form that your tags ask for"
    elif target_script and target_script != source_script:
        sentence += f", and writes in {target_script} script"
    elif unit == "word":
        sentence += ", and rewrites each word"
    return sentence + "."


def quality_of(translator: Translator, options: SearchOptions) -> str | None:
    """The validation score in words, if it was measured with these options. No memory was used."""
    scores = translator.tuning.scores
    if not scores or replace(options, memory=None, n_best=1) != translator.options({}):
        return None
    wording, number = _SCORE_WORDINGS[scores["metric"]]
    values = [scores["model"], *(scores.get("interval") or ())]
    if "error" in scores["metric"]:  # A token error rate may be over 100.
        values = [max(0, 100 - value) for value in values]
    said = wording.format(number.format(values[0]))
    if interval := sorted(values[1:]):
        said += f" (95% interval: {' to '.join(map(number.format, interval))})"
    return f"On {scores['pairs']:,} pairs that the model was not trained on, {said}."


def unit_of(translator: Translator, split_sentences: bool | None) -> str:
    """What one segment is: a word, a sentence, a line or a text."""
    unit = translator.card.habits.unit
    if split_sentences is None or (split_sentences and unit == "word"):
        return unit
    return "sentence" if split_sentences else "text"


def source_tokens(translator: Translator) -> list[str]:
    """The tokens of the sources, from common to rare."""
    tokenizer = translator.source_tokenizer
    return _text_tokens(tokenizer, translator.card.statistics.source_ids)


def _scripts(translator: Translator) -> tuple[str, str]:
    """The main scripts of the sources and of the targets. One that cannot be told is blank."""
    target, ids = translator.target_tokenizer, translator.card.statistics.target_ids
    if not ids and translator.source_tokenizer.vocabulary == target.vocabulary:
        return _named(translator.card.habits.scripts), ""
    return _main_scripts(source_tokens(translator)), _main_scripts(_text_tokens(target, ids))


def _text_tokens(tokenizer: PlainTokenizer, ids: Sequence[int] | None) -> list[str]:
    """The tokens of one side, or all if its ids are not known, without tags or special ones."""
    of_text = range(tokenizer.first_text_id, len(tokenizer.vocabulary))
    return tokenizer.to_tokens(index for index in ids or of_text if index in of_text)


def _main_scripts(tokens: list[str]) -> str:
    counts = Counter(filter(None, map(script_of, "".join(tokens))))
    return _named(script for script, count in counts.most_common() if count > counts.total() / 5)


def _named(scripts: Iterable[str]) -> str:
    """Unicode's names for scripts, as people know them. Accents are no script of their own."""
    names = {"CJK": "Chinese", "JAMO": "Hangul", "COMBINING": "", "MODIFIER": ""}
    known = dict.fromkeys(names.get(script, script.title()) for script in scripts)
    return " and ".join(filter(None, known))
