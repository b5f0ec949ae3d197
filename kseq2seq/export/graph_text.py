"""`text/pipeline.py` again, in TensorFlow's operations, so that a SavedModel obeys its rules.

The stages have the names that they have there, and work on a whole batch at once.
`tests/text/cases.toml` holds both to the same results.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf
from tensorflow_text import normalize_utf8

from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.data.tags import cut_off_tags
from kseq2seq.data.tokenizers import as_strings, normalize_text
from kseq2seq.text.patterns import SPACE
from kseq2seq.text.pipeline import (
    CLOSE,
    END,
    OPEN,
    PLACEHOLDERS,
    PROTECTED,
    START,
    Answers,
    Rewrites,
    Rules,
)
from kseq2seq.text.tags import split_tags

MAX_SEGMENTS = 1024
"""The most sentences or words in one text. All those of a call are searched as one batch."""

TOO_LONG = f"A text is longer than the limit of {MAX_LENGTH} tokens. Split it into sentences."
_TOO_MANY = f"A text has more than the limit of {MAX_SEGMENTS} sentences or words. Split it."
_MOST_CHARACTERS = 16 * MAX_LENGTH  # No subword has more than 16.
_TEXTS = tf.TensorSpec([None], tf.string)
_CUT = "\ufde0"
_WHITE = f"[\n{SPACE}]"


class Segments(NamedTuple):
    """The `Segment`s of all texts, in order. A field is `[segments]`, unless it says otherwise."""

    owners: tf.Tensor
    """The position of each one's text in the batch."""

    text: tf.Tensor
    originals: tf.Tensor
    """`[segments, n]`, padded with blanks."""

    is_ordered: tf.Tensor
    case: tf.Tensor
    has_added_stop: tf.Tensor
    before: tf.Tensor
    after: tf.Tensor
    answers: tf.Tensor
    """`[segments, n]` targets, padded with blanks. There is at least one column."""


class GraphPipeline:
    """Applies one model's rules. A SavedModel must track its `tables`."""

    def __init__(self, rules: Rules, lowercase: bool = False) -> None:
        self.rules, self._ignores_case = rules, lowercase
        known = {span: span for span in rules.known}
        self._memory = [_memory_table(table) for table in rules.memory]
        self._glossary, self._usual_case = _table(rules.glossary), _table(rules.usual_case)
        self._known = _table(known)
        self.tables = [*self._memory, self._glossary, self._usual_case, self._known]

    def whole(self, sources: tf.Tensor) -> tf.Tensor:
        """The text of each source as one segment, which is cleaned and no more."""
        texts, tags = self._cut_off_tags(_valid(sources))
        return self._cleaned(texts) + tags

    def segments(self, sources: tf.Tensor, banned: tf.Tensor | None = None) -> Segments:
        """The segments of `[batch]` sources. Each source has at least one.

        Where the memory has the answer, there is no text for the model. The `[batch, n]` phrases
        that are `banned` act as in `translator/obeying.py`.
        """
        return self._of_sources(
            sources, tf.fill([tf.size(sources), 0], "") if banned is None else banned
        )

    @tf.function(input_signature=[_TEXTS, tf.TensorSpec([None, None], tf.string)], autograph=False)
    def _of_sources(self, sources: tf.Tensor, banned: tf.Tensor) -> Segments:
        sources = tf.strings.regex_replace(_valid(sources), f"^{_WHITE}*$", "")
        owners = tf.range(tf.size(sources, tf.int64))
        if self.rules.has_tags:
            cuts = [(_CUT, "\ufffd"), ("(\t[^\n]*)\n", f"\\1{_CUT}\n")]
            lines = tf.strings.split(rewrite(cuts, sources), _CUT)
            sources, owners = lines.values, lines.value_rowids()
        banned = tf.gather(normalize_utf8(banned, "NFC"), owners)
        return self._segments(*self._cut_off_tags(sources), banned, owners)

    def _segments(
        self, typed: tf.Tensor, tags: tf.Tensor, banned: tf.Tensor, source_of: tf.Tensor
    ) -> Segments:
        """Those of `[texts]` texts with their tags. `source_of` says whose each text is."""
        rules, texts = self.rules, self._cleaned(typed)
        whole_answers = self._answers(texts, tags, banned)
        texts = tf.where(tf.equal(whole_answers, ""), texts, "")
        marked = rewrite(rules.segment, START + texts + END)
        marked = tf.where(_holds(marked, START), marked, marked + START + END)
        pieces = tf.strings.split(tf.strings.regex_replace(marked, END, START), START)
        marked, owners = pieces[:, 1::2], pieces[:, 1::2].value_rowids()
        first_gaps, gaps = pieces[:, :1].values, pieces[:, 2::2].values
        is_first = tf.not_equal(owners, tf.pad(owners[:-1], [[1, 0]], constant_values=-1))
        is_last = tf.roll(is_first, -1, axis=0)

        # What follows pads the segments to one length, so a text past a limit is refused first.
        fit = tf.reduce_max(tf.strings.length(marked.values, "UTF8_CHAR")) <= _MOST_CHARACTERS
        counts = tf.math.segment_sum(marked.row_lengths(), source_of)
        values = checked(marked.values, tf.reduce_max(counts) <= MAX_SEGMENTS, _TOO_MANY)
        values, tags = checked(values, fit, TOO_LONG), tf.gather(tags, owners)
        with_terms = self._with_terms(values)
        recased, case = self._recased(with_terms)
        text, originals = self._hidden(recased)
        plain, banned = _unmarked(values), tf.gather(banned, owners)
        answers = _or_else(tf.gather(whole_answers, owners), self._answers(plain, tags, banned))
        is_unknown = tf.equal(answers, "")
        is_read = _holds(text, rules.readable) & is_unknown
        if not rules.has_placeholders:
            text, originals = _unmarked(recased), originals[:, :0]
        text, has_added_stop = self._as_sentence(text)
        names, phrases = originals[:, :, None], banned[:, None, :]
        in_name = _contain(" " + names + " ", phrases) | _contain(phrases, names)
        has_capitals = tf.reduce_any(tf.not_equal(banned, _lower(banned)), axis=1)
        may_hide = tf.reduce_any(in_name, [1, 2]) | (has_capitals & tf.not_equal(case, ""))
        text, case = tf.where(may_hide, plain, text), tf.where(may_hide, "", case)
        originals, has_added_stop = (
            tf.where(may_hide[:, None], "", originals),
            has_added_stop & ~may_hide,
        )
        is_ordered = _count(tf.not_equal(originals, "")) >= len(PLACEHOLDERS)
        is_kept = is_unknown & ~is_read & (_holds(with_terms, OPEN) | rules.keeps_unreadable)
        first_gaps, gaps = (_unmarked(self._with_terms(each)) for each in (first_gaps, gaps))
        gaps = tf.where(is_kept, _unmarked(with_terms) + gaps, gaps)
        before = tf.strings.regex_replace(typed, f"(?s)^({_WHITE}*).*", r"\1") + first_gaps
        after = tf.strings.regex_replace(typed, f"(?s)^.*[^\n{SPACE}]|^{_WHITE}*$", "")
        return Segments(
            owners=tf.gather(source_of, owners),
            text=tf.where(is_read, text + tags, ""),
            originals=originals,
            is_ordered=is_ordered | tf.reduce_any(_holds(originals, rules.ordered), axis=1),
            case=case,
            has_added_stop=has_added_stop,
            before=tf.where(is_first, tf.gather(before, owners), ""),
            after=tf.where(is_last, gaps + tf.gather(after, owners), gaps),
            answers=tf.strings.split(answers, "\n").to_tensor(""),
        )

    @tf.function(autograph=False)
    def restore(self, segments: Segments, outputs: tf.Tensor) -> tf.Tensor:
        """`[segments]` outputs with their sources' case and protected spans, and no added stop."""
        rules, originals = self.rules, segments.originals
        outputs = tf.where(segments.has_added_stop, rewrite(rules.remove_stop, outputs), outputs)
        if not rules.recases_originals:
            outputs = self._in_case(outputs, segments.case)

        pieces, is_placeholder = _cut(outputs, f"[{PLACEHOLDERS}]")  # [segments, pieces]
        own_numbers = tf.argmax(tf.equal(pieces[..., None], list(PLACEHOLDERS)), 2, tf.int32)
        numbers = tf.where(segments.is_ordered[:, None], _numbered(is_placeholder), own_numbers)
        padded = tf.pad(originals, [[0, 0], [0, 1]], constant_values="")
        written = tf.gather(padded, tf.minimum(numbers, tf.shape(originals)[1]), batch_dims=1)
        restored = rewrite(rules.tidy, _join(tf.where(is_placeholder, written, pieces)))
        outputs = tf.where(
            tf.reduce_any(is_placeholder, 1), normalize_utf8(restored, "NFC"), outputs
        )
        return self._in_case(outputs, segments.case) if rules.recases_originals else outputs

    def _answers(self, texts: tf.Tensor, tags: tf.Tensor, banned: tf.Tensor) -> tf.Tensor:
        """The memory's targets for each text that hold no banned phrase, one to a line."""
        answers = tf.fill(tf.shape(texts), "")
        if not self._memory:
            return answers
        # `_recased` pads the texts to one length, so one that is far too long is left as it is.
        is_short = tf.strings.length(texts, "UTF8_CHAR") <= _MOST_CHARACTERS
        recased, case = self._recased(tf.where(is_short, texts, ""))
        usual, has_added_stop = self._as_sentence(recased)
        tags = _in_one_order(tags)
        for table in self._memory:
            found = tf.strings.split(table.lookup(usual + tags), "\n")
            rows, targets = found.value_rowids(), found.values
            without_stop = rewrite(self.rules.remove_stop, targets)
            targets = tf.where(tf.gather(has_added_stop, rows), without_stop, targets)
            found = found.with_values(self._in_case(targets, tf.gather(case, rows)))
            restored = tf.strings.reduce_join(found, axis=1, separator="\n")
            answers = _or_else(answers, _or_else(table.lookup(texts + tags), restored))
        found = tf.strings.split(answers, "\n")
        shown = " " + (_lower(found.values) if self._ignores_case else found.values) + " "
        breaks = _contain(shown[:, None], tf.gather(banned, found.value_rowids()))
        kept = tf.ragged.boolean_mask(found, found.with_values(~tf.reduce_any(breaks, axis=1)))
        return tf.strings.reduce_join(kept, axis=1, separator="\n")

    def _as_sentence(self, texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rules = self.rules
        if rules.opening:
            in_case = self._upper if rules.opening == "upper" else self._lower
            texts = _map_matches("^.", in_case, texts)
        needs_stop = _holds(texts, rules.unfinished) & bool(rules.stop)
        return tf.where(needs_stop, texts + rules.stop, texts), needs_stop

    def _in_case(self, outputs: tf.Tensor, case: tf.Tensor) -> tf.Tensor:
        titles = _map_matches(self.rules.initials or OPEN, self._upper, outputs)
        outputs = tf.where(tf.equal(case, "title"), titles, outputs)
        return tf.where(tf.equal(case, "upper"), self._upper(outputs), outputs)

    def _lower(self, texts: tf.Tensor) -> tf.Tensor:
        return _lower(rewrite(self.rules.before_lower, texts))

    def _upper(self, texts: tf.Tensor) -> tf.Tensor:
        return _upper(rewrite(self.rules.before_upper, texts))

    def _cut_off_tags(self, sources: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if not self.rules.has_tags:
            return sources, tf.fill(tf.shape(sources), "")
        texts, tags = cut_off_tags(sources)
        tags = rewrite(self.rules.separate_tags, tags)
        return texts, tf.where(_holds(sources, "\t"), "\t" + tags, "")

    def _cleaned(self, texts: tf.Tensor) -> tf.Tensor:
        # A NUL would end the text in `normalize_utf8`.
        texts = rewrite([(f"^{_WHITE}+|{_WHITE}+$", ""), (r"\x00", " ")], texts)
        return rewrite(self.rules.clean, normalize_utf8(texts, "NFC"))

    def _with_terms(self, marked: tf.Tensor) -> tf.Tensor:
        def translated(spans: tf.Tensor) -> tf.Tensor:
            terms = _unmarked(spans)
            in_any_case = _or_else(self._glossary.lookup(self._lower(terms)), terms)
            return OPEN + _or_else(self._glossary.lookup(terms), in_any_case) + CLOSE

        return _map_matches(PROTECTED, translated, marked) if self.rules.glossary else marked

    def _recased(self, marked: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rules = self.rules
        if not rules.cased_word:
            return marked, tf.fill(tf.shape(marked), "")
        pieces, is_word = _cut(marked, f"{PROTECTED}|{rules.cased_word}")
        is_word &= ~_holds(pieces, OPEN)
        lower, is_shouted = self._lower(pieces), _is_shouted(pieces)
        usual, is_lower = self._usual_case.lookup(lower), tf.equal(pieces, lower)

        is_sentence_case = tf.equal(_numbered(is_word), 0) & ~is_shouted
        is_unusual = ~is_sentence_case & ~is_lower & tf.not_equal(pieces, _or_else(usual, pieces))
        is_unusual |= tf.strings.regex_full_match(pieces, rules.unusual_case)
        is_styled = _count(is_word & is_unusual) > _count(is_word & is_lower)

        is_stressed = is_shouted & (tf.strings.length(pieces, "UTF8_CHAR") > 2)
        recased = tf.where(is_lower | is_stressed, _or_else(usual, pieces), pieces)
        recased = tf.where(is_styled[:, None], _or_else(usual, lower), recased)
        case = tf.where(_is_shouted(_join(tf.where(is_word, pieces, ""))), "upper", "title")
        is_put_back = is_styled & bool(rules.initials)
        return _join(tf.where(is_word, recased, pieces)), tf.where(is_put_back, case, "")

    def _hidden(self, marked: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rules = self.rules

        def protect_if_name(spans: tf.Tensor) -> tf.Tensor:
            is_new = ~_holds(spans, OPEN) & tf.equal(self._known.lookup(_lower(spans)), "")
            return tf.where(is_new & _holds(spans, rules.signs), OPEN + spans + CLOSE, spans)

        marked = normalize_utf8(marked, rules.normalization)
        if rules.spans:
            marked = _map_matches(f"{PROTECTED}|{rules.spans}", protect_if_name, marked)
        pieces, is_hidden = _cut(rewrite(rules.protect, marked), PROTECTED)
        placeholders = tf.gather(list(PLACEHOLDERS), _numbered(is_hidden) % len(PLACEHOLDERS))
        originals = tf.ragged.boolean_mask(_unmarked(pieces), is_hidden).to_tensor("")
        return _unmarked(_join(tf.where(is_hidden, placeholders, pieces))), originals


def joined(segments: Segments, outputs: tf.Tensor, rank: tf.Tensor | int = 0) -> tf.Tensor:
    """For each text, the restored outputs of its segments, with the gaps between them.

    A segment that the memory answers gives its answer of that `rank`, or its last.
    """
    last = tf.math.count_nonzero(segments.answers, axis=1, dtype=tf.int32) - 1
    answers = tf.gather(segments.answers, tf.maximum(tf.minimum(rank, last), 0), batch_dims=1)
    outputs = tf.where(tf.equal(segments.text, ""), answers, outputs)
    pieces = segments.before + outputs + segments.after
    return tf.strings.unsorted_segment_join(pieces, segments.owners, segments.owners[-1] + 1)


def rewrite(rewrites: Rewrites, texts: tf.Tensor) -> tf.Tensor:
    """The texts after each of the rewrites in turn."""
    for pattern, replacement in rewrites:
        texts = tf.strings.regex_replace(texts, pattern, replacement)
    return texts


def checked(value: tf.Tensor, condition: tf.Tensor, message: str) -> tf.Tensor:
    """The value, which the graph hands on only if the condition holds."""
    with tf.control_dependencies([tf.debugging.Assert(condition, [message])]):
        return tf.identity(value)


def _cut(texts: tf.Tensor, pattern: str) -> tuple[tf.Tensor, tf.Tensor]:
    """Each text as `[texts, pieces]` that join up to it, and which of them match the pattern."""
    marked = tf.strings.regex_replace(texts, pattern, f"{_CUT}\\0{_CUT}")
    pieces = tf.strings.split(marked, _CUT).to_tensor("")  # Every second one is a match.
    return pieces, tf.equal(tf.range(tf.shape(pieces)[1]) % 2, 1) & tf.not_equal(pieces, "")


def _map_matches(
    pattern: str, function: Callable[[tf.Tensor], tf.Tensor], texts: tf.Tensor
) -> tf.Tensor:
    pieces, is_match = _cut(texts, pattern)
    return _join(tf.where(is_match, function(pieces), pieces))


def _table(entries: Mapping[str, str]) -> tf.lookup.StaticHashTable:
    """It gives a blank for any other key, and so for a blank one: a table may not be empty."""
    keys, values = as_strings(["", *entries]), as_strings(["", *entries.values()])
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, values), "")


def _memory_table(memory: Mapping[str, Answers]) -> tf.lookup.StaticHashTable:
    """Each source's targets, one to a line, under a key whose tags are in the graph's order."""
    texts, tags = zip(*map(split_tags, memory), strict=True)
    keys = (as_strings(texts) + _in_one_order(as_strings(tags))).numpy()
    targets = ("\n".join(target for target, _ in answers) for answers in memory.values())
    return _table({key.decode(): lines for key, lines in zip(keys, targets, strict=True)})


def _in_one_order(tags: tf.Tensor) -> tf.Tensor:
    """Each text's different tags, each after a tab. A graph sorts strings only by their hashes."""
    rows = tf.strings.split(tf.strings.regex_replace(tags, "\t", ";"), ";").to_tensor("")
    rows = normalize_text(rows, False, "NFC")
    order = tf.argsort(tf.strings.to_hash_bucket_fast(rows, 2**62), axis=1)
    rows = tf.gather(rows, order, batch_dims=1)
    is_new = tf.not_equal(rows, tf.pad(rows[:, :-1], [[0, 0], [1, 0]], constant_values=""))
    return _join(tf.where(is_new & tf.not_equal(rows, ""), "\t" + rows, ""))


def _valid(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")


def _holds(texts: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(texts, f"(?s:.*)(?:{pattern})(?s:.*)")


def _contain(texts: tf.Tensor, parts: tf.Tensor) -> tf.Tensor:
    """Whether each text holds the part that is broadcast to it. A blank part is in none."""
    are_given = tf.not_equal(tf.strings.strip(texts), "") & tf.not_equal(parts, "")
    pairs = [tf.broadcast_to(each, tf.shape(are_given))[are_given] for each in (texts, parts)]
    pieces = tf.map_fn(lambda x: tf.size(tf.strings.split(*x)), pairs, fn_output_signature=tf.int32)
    return tf.scatter_nd(tf.where(are_given), pieces, tf.shape(are_given, tf.int64)) > 1


def _is_shouted(words: tf.Tensor) -> tf.Tensor:
    is_upper = tf.equal(words, _upper(words)) & tf.not_equal(words, _lower(words))
    return is_upper & (tf.strings.length(words, "UTF8_CHAR") > 1)


def _or_else(texts: tf.Tensor, defaults: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.equal(texts, ""), defaults, texts)


def _numbered(are_chosen: tf.Tensor) -> tf.Tensor:
    """For each piece, how many chosen ones come before it."""
    return tf.cumsum(tf.cast(are_chosen, tf.int32), axis=1, exclusive=True)


def _count(are_chosen: tf.Tensor) -> tf.Tensor:
    return tf.math.count_nonzero(are_chosen, axis=1)


def _join(pieces: tf.Tensor) -> tf.Tensor:
    return tf.strings.reduce_join(pieces, axis=1)


def _unmarked(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, f"[{OPEN}{CLOSE}]", "")


def _lower(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.lower(texts, "utf-8")


def _upper(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.upper(texts, "utf-8")
