"""`Translator`: from texts to outputs, with their confidence and flags, over any engine."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from itertools import chain, cycle
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, Unpack, cast, overload

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.common.hypotheses import Hypothesis, Score, Translated, combined
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.ids import lengths_of, pad_with_eos
from kseq2seq.pairs.training_pairs import TrainingPairs
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchKeywords, SearchOptions
from kseq2seq.text.pipeline import PLACEHOLDERS, Segment, joined, with_originals
from kseq2seq.text.tokenizer import EOS, UNK, PlainTokenizer
from kseq2seq.text.word_list import WordList
from kseq2seq.translator import calibration
from kseq2seq.translator.batching import SearchBatch, Sources, in_batches
from kseq2seq.translator.card import Card
from kseq2seq.translator.engine import Engine, Output
from kseq2seq.translator.flags import flags_of
from kseq2seq.translator.memory import Memory, Table
from kseq2seq.translator.notices import cut_notice, lost_notice, tag_notice, unseen_notice
from kseq2seq.translator.ranking import Found, Ranker, ranked_again, rankers_for
from kseq2seq.translator.statistics import source_hash
from kseq2seq.translator.tuning import Listing, NgramRanking, Tuning

P = ParamSpec("P")
Result = TypeVar("Result")


class ForOneOrMany(Protocol[P, Result]):
    """The type of a method that gives one result for a text, and a list for several texts."""

    @overload
    def __call__(self, texts: str, *args: P.args, **kwargs: P.kwargs) -> Result: ...  # type: ignore[overload-overlap]

    @overload
    def __call__(self, texts: Iterable[str], *args: P.args, **kwargs: P.kwargs) -> list[Result]: ...


def also_for_one_text(
    method: Callable[Concatenate[Any, Iterable[str], P], list[Result]],
) -> ForOneOrMany[P, Result]:
    """Lets a method over a list of texts take a single text, and give that text's result."""

    def for_one_or_many(self: Any, texts: Any, *args: P.args, **options: P.kwargs) -> Any:
        if isinstance(texts, str):
            return method(self, [texts], *args, **options)[0]
        return method(self, texts, *args, **options)

    return cast(Any, wraps(method)(for_one_or_many))


@dataclass(frozen=True, eq=False)
class Translator:
    """What a model can do with text. It never changes; `dataclasses.replace` makes another.

    The methods take a list of texts and give a result for each; `translate`, `search`, `sample`
    and `encode` also take a single text, and give its result. `batch_size` is the most texts that
    are decoded together, and changes no result. `verbose=False` hides the progress of long work
    and the `notices`. `**options` are those of `SearchOptions`.

    A text is read in segments: sentence by sentence or word by word, as the model was trained.
    """

    card: Card
    engine: Engine

    own_tuning: Tuning = Tuning()
    """The tuning of the model alone, which its file holds."""

    pairs: tuple[TrainingPairs, ...] = (TrainingPairs(),)
    """What the model has trained on. Models that were trained apart each have their pairs."""

    listing: Listing | None = None
    """The word list of the model's training folder."""

    ngrams: NgramRanking | None = None
    """The folder's joint n-gram model. It is made of the training pairs, and is as private."""

    corrections: Path | None = None
    """The folder's file. Training pairs are looked up only if the model came from its folder."""

    built_in_memory: Sequence[Table] = ()
    """In an export, the corrections and the `memory` that it was made with."""

    @property
    def tuning(self) -> Tuning:
        """The n-grams' tuning if there are any, else the word list's, else the model's."""
        added = self.ngrams or self.listing
        return added.tuning if added else self.own_tuning

    @property
    def word_list(self) -> WordList | None:
        """The list that ranks the outputs, if there is one."""
        return self.listing.words if self.listing else None

    @cached_property
    def rankers(self) -> dict[str, Ranker]:
        """The judges that rank the whole beam again."""
        ngrams = self.ngrams.model if self.ngrams else None
        return rankers_for(self.card, self.engine, self.word_list, ngrams)

    @cached_property
    def ranker_weights(self) -> dict[str, float]:
        """The weights of the `"forward"` models and the rankers. With n-grams they are fitted."""
        fitted = self.ngrams.weights if self.ngrams else {}
        # A ranker that has joined since the fit counts for as much as the forward models.
        others = dict.fromkeys(self.rankers, fitted.get("forward", 1.0))
        return {"forward": 1 - self.card.backward_models / self.card.models} | others | fitted

    @cached_property
    def memory(self) -> Memory:
        """What the user has written down."""
        return Memory(self.card, self.pairs[0], self.corrections, self.built_in_memory)

    @property
    def source_tokenizer(self) -> PlainTokenizer:
        """The tokenizer of the sources. Of several models, it is the first one's."""
        return self.card.source_tokenizers[0]

    @property
    def target_tokenizer(self) -> PlainTokenizer:
        """The tokenizer of the targets, which all the models share."""
        return self.card.target_tokenizer

    @property
    def has_attention(self) -> bool:
        """Whether `search` can return attention weights."""
        return self.card.has_attention

    def alone(self) -> Self:
        """The model as its file holds it, without what a training folder adds."""
        return type(self)(self.card, self.engine, self.own_tuning)

    def in_languages(self, languages: Sequence[str] | None) -> Self:
        """With these two language codes, if they are given."""
        if languages is None:
            return self
        return replace(
            self, own_tuning=replace(self.own_tuning, languages=checks.languages(languages))
        )

    def options(self, keywords: Mapping[str, Any]) -> SearchOptions:
        """A caller's options. The others have this translator's defaults."""
        return SearchOptions.of(keywords, **self.tuning.search_defaults)

    @also_for_one_text
    def translate(
        self,
        texts: Iterable[str],
        *,
        batch_size: int = 64,
        verbose: bool = True,
        **options: Unpack[SearchKeywords],
    ) -> list[str]:
        """The best output for each text, by beam search. A blank text gives `""`."""
        found = self.translate_with_cuts(texts, batch_size=batch_size, verbose=verbose, **options)
        return [text for text, _ in found]

    def translate_with_cuts(
        self,
        texts: Iterable[str],
        *,
        batch_size: int = 64,
        verbose: bool = True,
        **options: Unpack[SearchKeywords],
    ) -> list[tuple[str, bool]]:
        """`translate`, with whether the length limit has cut each output."""
        if options.get("n_best", 1) != 1:
            checks.reject_if_given(
                "`translate` gives one output; use `search`.", n_best=options["n_best"]
            )
        batch = self.search_batch(texts, options, verbose, skips_answered=True)
        return self.joined_texts(batch, self._find(batch, batch_size, verbose), verbose)

    @also_for_one_text
    def search(
        self,
        texts: Iterable[str],
        *,
        return_attention: bool = False,
        exhaustive: bool = False,
        batch_size: int = 64,
        verbose: bool = True,
        **options: Unpack[SearchKeywords],
    ) -> list[list[Hypothesis]]:
        """For each text its `n_best` hypotheses, best first.

        Args:
            texts: The inputs.
            return_attention: Also give each hypothesis its attention and the source's tokens.
            exhaustive: Score every sequence up to `max_length`, instead of keeping a beam.
        """
        if not self.has_attention:
            checks.reject_if_on("this model has no attention.", return_attention=return_attention)
        keywords = dict[str, Any](options)
        if exhaustive:
            given = {name: keywords.get(name) for name in ("beam_size", "mbr_samples", "fast")}
            checks.reject_if_on("exhaustive search scores every sequence.", **given)
            keywords = without_memory(keywords, "exhaustive search shows the model's own scores.")
        chosen, weights = self.options(keywords), self.tuning.calibration
        if chosen.beam_size == 1 or chosen.mbr_samples or exhaustive:
            weights = None
        if weights:  # An output's chance depends on its best rival.
            keywords["n_best"] = max(2, chosen.n_best)
        batch = self.search_batch(texts, keywords, verbose)
        found = self._find(batch, batch_size, verbose, exhaustive)
        if weights:
            found = [_with_chances(outputs, weights, chosen)[: chosen.n_best] for outputs in found]
        described = self._describe(batch, found, chosen.n_best, return_attention, batch_size)
        by_text = batch.sources.by_text
        return [*map(_hypotheses_of_text, by_text(batch.sources.segments), by_text(described))]

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str | Sequence[str]],
        *,
        batch_size: int = 64,
        verbose: bool = True,
    ) -> list[Score]:
        """How likely each target is. A target is a text, or a list of tokens; eos is implied."""
        sources = checks.texts("sources", sources)
        listed: list[Any] = (
            checks.texts("targets", targets) if isinstance(targets, str) else [*targets]
        )
        checks.same_length(sources=sources, targets=listed)
        # Tokens come from `search`, so their source is read as it was there.
        pipeline = self.card.pipeline(split_sentences=False)
        segments = [
            [pipeline.whole(source)] if isinstance(target, str) else pipeline.segments(source)
            for source, target in zip(sources, listed, strict=True)
        ]
        tokenized = Sources(self.card, segments)
        labels, rows = self._labels(listed, tokenized.segments), tokenized.owners
        scored = self._score_ids(tokenized, rows, labels, batch_size, verbose)
        return [Score(sum(log_probs), log_probs) for log_probs, _ in scored]

    def notices(
        self,
        texts: list[str],
        *,
        lines: Sequence[int] | None = None,
        split_sentences: bool | None = None,
    ) -> list[str]:
        """What `translate` warns of: tokens and tags that the model has never seen.

        The notices count the texts from 1, or else name them by their `lines`.
        """
        card, tokenizer = self.card, self.source_tokenizer
        places = ("line", lines) if lines else ("text", None)
        wholes = [card.pipeline().whole(text).text for text in texts] if card.tags else []
        notices = [tag_notice(card, wholes, *places)]
        # With placeholders what is unseen comes through, and subwords spell it in bytes.
        if card.placeholders is None and tokenizer.kind != "subword":
            by_text = [*map(card.pipeline(split_sentences).segments, texts)]
            read = [[segment.text for segment in segments] for segments in by_text]
            lost = [[each.source for each in segments if each.is_lost] for segments in by_text]
            notices += [unseen_notice(tokenizer, read, *places), lost_notice(lost, *places)]
        return [*filter(None, notices)]

    @property
    def training_pairs(self) -> Corpus:
        """The pairs that the model is known to have trained on."""
        return self.pairs[0].all()

    def has_trained_on(self, sources: list[str]) -> list[bool]:
        """Which sources are among the `training_pairs`, or have a sentence or a word that is."""
        seen = self._trained_hashes
        return [
            source_hash(ids) in seen or any(s.answer for s in self.memory.lookup.segments(source))
            for source, ids in zip(sources, self.source_tokenizer.to_ids(sources), strict=True)
        ]

    @cached_property
    def _trained_hashes(self) -> set[bytes]:
        trained = [source for pairs in self.pairs for source in pairs.all().sources]
        hashes = map(source_hash, self.source_tokenizer.to_ids(trained))
        return {*hashes, *self.card.statistics.source_hashes}

    def search_batch(
        self,
        texts: Iterable[str],
        options: Mapping[str, Any],
        verbose: bool = False,
        skips_answered: bool = False,
    ) -> SearchBatch:
        """The texts of one call, in segments, with what the memory answers."""
        texts, chosen = checks.texts("texts", texts), self.options(options)
        if not self.has_attention:
            reason = "this model has no attention."
            checks.reject_if_on(reason, coverage_penalty=chosen.coverage_penalty)
        proposes = self.tuning.takes_proposals and self.corrections and chosen.memory is not False
        score = partial(self.score, verbose=False) if proposes else None
        batch = SearchBatch(self.card, self.memory, texts, chosen, score, skips_answered)
        is_split = options.get("split_sentences")
        for notice in self.notices(texts, split_sentences=is_split) if verbose else ():
            warnings.warn(notice, stacklevel=6)
        return batch

    def joined_texts(
        self, batch: SearchBatch, found: list[list[Output]], verbose: bool
    ) -> list[tuple[str, bool]]:
        """From each segment's outputs, the best for each text, and whether that was cut."""
        by_text, segments = batch.sources.by_text, batch.sources.segments
        rows = [outputs[0].ids for outputs in found]
        outputs = map(batch.pipeline.restore, segments, self.target_tokenizer.to_texts(rows))
        are_cut = [not all(map(_is_finished, rows_of_text)) for rows_of_text in by_text(rows)]
        if verbose and (notice := cut_notice(are_cut, "text")):
            warnings.warn(notice, stacklevel=6)
        return [*zip(map(joined, by_text(segments), by_text(outputs)), are_cut, strict=True)]

    def tokens_of(self, ids: np.ndarray, segment: Segment) -> list[str]:
        """An output's tokens, with the segment's names and numbers in place of placeholders."""
        tokens = self.target_tokenizer.to_tokens(ids)
        return with_originals(tokens, segment.originals, segment.is_ordered)

    def _find(
        self, batch: SearchBatch, batch_size: int, verbose: bool, exhaustive: bool = False
    ) -> list[list[Output]]:
        """The best outputs of each segment: the engine searches, and then the rankers judge."""
        options = batch.options
        keeps_a_beam = options.beam_size > 1 and not (options.mbr_samples or exhaustive)
        rankers = self.rankers if keeps_a_beam else {}

        def search(rows: np.ndarray) -> list[list[Output]]:
            sources, _, constraints = batch.inputs(rows)
            if not rankers:
                return self.engine.search(sources, options, constraints, exhaustive)
            whole_beam = replace(options, n_best=options.beam_size)
            found = Found(sources, self.engine.search(sources, whole_beam, constraints, False))
            ranked = ranked_again(found, rankers, self.ranker_weights, options.length_penalty)
            return [outputs[: options.n_best] for outputs in ranked]

        most = self.engine.batch_size(options, batch.constraints)
        size = min(checks.integer("batch_size", batch_size), 1 if exhaustive else most)
        return batch.outputs(search, size, self.engine.threads, verbose)

    def _describe(
        self,
        batch: SearchBatch,
        found: list[list[Output]],
        n_best: int,
        attention: bool,
        batch_size: int,
    ) -> list[list[Hypothesis]]:
        """Outputs with their details. Teacher forcing gives those, so search need not keep them."""
        card, sources = self.card, batch.sources
        found = self._with_answers(sources.segments, found, n_best)
        rows = np.array([row for row, best in enumerate(found) for _ in best], int)
        outputs = [output for best in found for output in best]
        labels = [output.ids for output in outputs]
        scored = self._score_ids(sources, rows, labels, batch_size, verbose=False)
        first_tag = len(self.source_tokenizer.vocabulary)
        described: list[list[Hypothesis]] = [[] for _ in found]
        for row, output, text, (log_probs, weights) in zip(
            rows, outputs, self.target_tokenizer.to_texts(labels), scored, strict=True
        ):
            segment, ids = sources.segments[row], sources.ids[0][row]
            text = batch.pipeline.restore(segment._replace(answers=()), text)
            finished = _is_finished(output.ids)
            read = with_originals(
                self.source_tokenizer.to_tokens([*ids, EOS]), segment.originals, True
            )
            coverage = None if weights is None else weights.sum(axis=0)[: sum(ids < first_tag)]
            hypothesis = Hypothesis(
                text=text,
                tokens=self.tokens_of(output.ids, segment),
                score=output.score,
                log_prob=sum(log_probs, 0.0),
                token_log_probs=log_probs,
                finished=finished,
                attention=weights[:, : len(read)] if attention else None,
                source_tokens=read if attention else None,
                flags=flags_of(card, segment, text, finished, coverage),
                chance=output.chance,
            )
            if (rank := len(described[row])) < len(answers := segment.answers[:n_best]):
                is_proposed = sources.owners[row] in batch.proposed
                answer, share = answers[rank]
                hypothesis = _as_answer(hypothesis, answer, share, is_proposed)
            elif answers and text in ("", *(target for target, _ in answers)):
                continue  # After the answers, only an output that differs from them is listed.
            described[row].append(hypothesis)
        return [best[:n_best] for best in described]

    def _with_answers(
        self, segments: list[Segment], found: list[list[Output]], n_best: int
    ) -> list[list[Output]]:
        """The memory's answers go before the model's outputs, so that they get attention too."""
        answers = [[target for target, _ in segment.answers[:n_best]] for segment in segments]
        rows = iter(self.target_tokenizer.to_ids([*chain(*answers)]))
        return [
            [Output(np.append(next(rows)[:MAX_LENGTH], EOS), 0.0) for _ in targets] + outputs
            for targets, outputs in zip(answers, found, strict=True)
        ]

    def _score_ids(
        self,
        sources: Sources,
        owners: np.ndarray,
        labels: list[np.ndarray],
        batch_size: int,
        verbose: bool,
    ) -> list[tuple[list[float], Any]]:
        """Token log probabilities and attention for each row of `labels`.

        `owners` holds, for each of those rows, the position of its segment.
        """

        def score(rows: np.ndarray) -> Iterable[tuple[list[float], Any]]:
            padded = pad_with_eos([labels[row] for row in rows])
            log_probs, weights = self.engine.score(sources.padded(owners[rows]), padded)
            for index, length in enumerate(len(labels[row]) for row in rows):
                attention = None if weights is None else weights[index, :length]
                yield log_probs[index, :length].tolist(), attention

        lengths = np.maximum(sources.lengths[owners], lengths_of(labels))
        return in_batches(score, lengths, batch_size, self.engine.threads, verbose)

    def _labels(self, listed: list[Any], segments: list[Segment]) -> list[np.ndarray]:
        """The ids of each target, with one eos."""
        rows = self.target_tokenizer.to_ids([t if isinstance(t, str) else "" for t in listed])
        id_of = {token: i for i, token in enumerate(self.target_tokenizer.vocabulary) if i >= UNK}
        for index, target in enumerate(listed):
            if not isinstance(target, str):
                tokens = checks.texts(f"targets[{index}]", target)
                tokens = tokens[:-1] if tokens[-1:] == ["</s>"] else tokens
                for placeholder, original in zip(cycle(PLACEHOLDERS), segments[index].originals):
                    if original in tokens:
                        tokens[tokens.index(original)] = placeholder
                if unknown := [token for token in tokens if token not in id_of]:
                    raise ValueError(
                        f"`targets[{index}]`: {unknown[0]!r} is not in the vocabulary."
                    )
                rows[index] = np.array([id_of[token] for token in tokens], np.int32)
            if len(rows[index]) > MAX_OUTPUT_LENGTH:
                raise ValueError(
                    f"Target {index + 1:,} has {len(rows[index]):,} tokens; the limit is "
                    f"{MAX_OUTPUT_LENGTH}. Split it into sentences."
                )
        return [np.append(row, EOS) for row in rows]


def without_memory(options: Mapping[str, Any], reason: str) -> dict[str, Any]:
    """The options with the memory turned off. If they name one, it is refused for this reason."""
    checks.reject_if_on(reason, memory=options.get("memory"))
    return {**options, "memory": False}


def _with_chances(
    outputs: list[Output], weights: list[float], options: SearchOptions
) -> list[Output]:
    if not len(outputs[0].ids):  # There was nothing to translate.
        return outputs
    lengths = [len(output.ids) for output in outputs]
    row = calibration.features([each.score for each in outputs], lengths, options.length_penalty)
    chances = calibration.chances(weights, row, len(outputs))
    return [each._replace(chance=chance) for each, chance in zip(outputs, chances, strict=True)]


def _as_answer(hypothesis: Hypothesis, answer: str, share: float, is_proposed: bool) -> Hypothesis:
    """The confidence of what the user has written down is its share among the source's targets."""
    if is_proposed:
        return replace(hypothesis, text=answer, flags=["similar"])
    each = [math.log(share)] * len(hypothesis.tokens)
    return replace(
        hypothesis, text=answer, log_prob=sum(each), token_log_probs=each, flags=["memory"]
    )


def _is_finished(ids: np.ndarray) -> bool:
    return not len(ids) or bool(ids[-1] == EOS)


def _hypotheses_of_text(segments: list[Segment], found: list[list[Hypothesis]]) -> list[Hypothesis]:
    """The nth joins the nth hypothesis of each segment, or its last if it has fewer."""
    pairs = zip(segments, found, strict=True)
    translated = [
        Translated(segment.source, ranked)
        for segment, ranked in pairs
        if segment.text or segment.answer or segment.is_lost
    ]
    hypotheses = []
    for rank in range(max(map(len, found))):
        parts = [ranked[min(rank, len(ranked) - 1)] for ranked in found]
        text = joined(segments, [part.text for part in parts])
        hypotheses.append(
            combined(
                text, [part for part in parts if part.tokens or part.flags] or parts[:1], translated
            )
        )
    return hypotheses
