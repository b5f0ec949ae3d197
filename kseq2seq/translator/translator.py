"""`Translator`: one or more models, and all else that translating needs, as one value."""

import math
import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from itertools import chain, cycle
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.choices import MAX_LENGTH
from kseq2seq.common.hypotheses import BeamStep, Hypothesis, Prefix, Score, Translated, combined
from kseq2seq.data.batching import lengths_of, pad_with_eos, to_ids
from kseq2seq.data.tokenizers import EOS, UNK, SubwordTokenizer, Tokenizer
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.training_pairs import TrainingPairs
from kseq2seq.search.exhaustive import exhaustive_search
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchOptions, refuse_ranking
from kseq2seq.search.sampling import Sampler
from kseq2seq.text.pipeline import PLACEHOLDERS, Segment, joined, with_originals
from kseq2seq.text.word_list import WordList
from kseq2seq.translator import calibration
from kseq2seq.translator.batching import (
    Output,
    SearchBatch,
    Sources,
    in_batches,
    refusing_costly_searches,
)
from kseq2seq.translator.codec import TextCodec
from kseq2seq.translator.flags import flags_of
from kseq2seq.translator.graphs import Graphs
from kseq2seq.translator.memory import Memory
from kseq2seq.translator.notices import cut_notice, lost_notice, tag_notice, unseen_notice
from kseq2seq.translator.parts import Listing, Member, Tuning
from kseq2seq.translator.statistics import source_hash


def _also_for_one_text(method: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a method over a list of texts take a single text, and give that text's result."""

    @wraps(method)
    def for_one_or_many(self: Any, texts: Any, **options: Any) -> Any:
        if isinstance(texts, str):
            return method(self, [texts], **options)[0]
        return method(self, texts, **options)

    return for_one_or_many


@dataclass(frozen=True, eq=False)
class Translator:
    """What a model can do with text. It never changes; `dataclasses.replace` makes another.

    The methods take a list of texts and give a result for each; `translate`, `search`, `sample`
    and `encode` also take a single text, and give its result. `batch_size` is the most texts that
    are decoded together, and changes no result. `verbose=False` hides the progress of long work
    and the `notices`. `**options` are those of `SearchOptions`.

    A text is read in segments: sentence by sentence or word by word, as the model was trained.
    """

    members: tuple[Member, ...] = ()
    """The forward ones come first. The rules for text are those of the very first."""

    own_tuning: Tuning = Tuning()
    """That of the members alone, which their file holds."""

    pairs: tuple[TrainingPairs, ...] = (TrainingPairs(),)
    """What they have trained on. Models that were trained apart have their own."""

    listing: Listing | None = None
    corrections: Path | None = None
    """These two come from a training folder. Only with one are the first `pairs` a memory."""

    @property
    def tuning(self) -> Tuning:
        """The one that holds."""
        return self.listing.tuning if self.listing else self.own_tuning

    @property
    def word_list(self) -> WordList | None:
        """The list that ranks the outputs, if there is one."""
        return self.listing.words if self.listing else None

    @cached_property
    def codec(self) -> TextCodec:
        """From texts to ids, and back."""
        first, sources = self.members[0], [member.source_tokenizer for member in self.members]
        return TextCodec(sources, first.target_tokenizer, first.placeholders, first.statistics)

    @cached_property
    def graphs(self) -> Graphs:
        """From ids to ids."""
        return Graphs(self.members, self.codec, self.word_list)

    @cached_property
    def memory(self) -> Memory:
        """What the user has written down."""
        return Memory(self.codec, self.pairs[0], self.corrections)

    @property
    def source_tokenizer(self) -> Tokenizer:
        """The first member's."""
        return self.members[0].source_tokenizer

    @property
    def target_tokenizer(self) -> Tokenizer:
        """That of all the members."""
        return self.members[0].target_tokenizer

    @property
    def has_attention(self) -> bool:
        """Whether `search` can return attention weights."""
        return self.members[0].network.decoder.attention is not None

    def in_languages(self, languages: Sequence[str] | None) -> "Translator":
        """With these two language codes, if they are given."""
        if languages is None:
            return self
        return replace(
            self, own_tuning=replace(self.own_tuning, languages=checks.languages(languages))
        )

    def options(self, keywords: dict[str, Any]) -> SearchOptions:
        """A caller's options. The others have this translator's defaults."""
        return SearchOptions.of(keywords, **self.tuning.search_defaults)

    @_also_for_one_text
    def translate(
        self, texts: Iterable[str], *, batch_size: int = 64, verbose: bool = True, **options: Any
    ) -> list[str]:
        """The best output for each text, by beam search. A blank text gives `""`."""
        found = self.translate_with_cuts(texts, batch_size=batch_size, verbose=verbose, **options)
        return [text for text, _ in found]

    def translate_with_cuts(
        self, texts: Iterable[str], *, batch_size: int = 64, verbose: bool = True, **options: Any
    ) -> list[tuple[str, bool]]:
        """`translate`, with whether the length limit has cut each output."""
        if options.get("n_best", 1) != 1:
            checks.reject_if_given(
                "`translate` gives one output; use `search`.", n_best=options["n_best"]
            )
        batch = self.search_batch(texts, options, verbose, skips_answered=True)
        found = self._find(batch, batch_size, verbose)
        return self._joined_texts(batch, [best[0].ids for best in found], verbose)

    @_also_for_one_text
    def search(
        self,
        texts: Iterable[str],
        *,
        return_attention: bool = False,
        exhaustive: bool = False,
        batch_size: int = 64,
        verbose: bool = True,
        **options: Any,
    ) -> list[list[Hypothesis]]:
        """For each text its `n_best` hypotheses, best first.

        Args:
            texts: The inputs.
            return_attention: Also give each hypothesis its attention and the source's tokens.
            exhaustive: Score every sequence up to `max_length`, instead of keeping a beam.
        """
        self.graphs.require_attention(return_attention=return_attention)
        if exhaustive:
            given = {name: options.get(name) for name in ("beam_size", "mbr_samples", "fast")}
            checks.reject_if_on("exhaustive search scores every sequence.", **given)
            options = _without_memory(options, "exhaustive search shows the model's own scores.")
        chosen, weights = self.options(options), self.tuning.calibration
        if chosen.beam_size == 1 or chosen.mbr_samples or exhaustive:
            weights = None
        if weights:  # An output's chance depends on its best rival.
            options = options | {"n_best": max(2, chosen.n_best)}
        batch = self.search_batch(texts, options, verbose)
        found = self._find(batch, batch_size, verbose, exhaustive)
        if weights:
            found = [_with_chances(own, weights, chosen)[: chosen.n_best] for own in found]
        described = self._describe(batch, found, chosen.n_best, return_attention, batch_size)
        by_text = batch.sources.by_text
        return [*map(_hypotheses_of_text, by_text(batch.sources.segments), by_text(described))]

    @_also_for_one_text
    def sample(
        self,
        texts: Iterable[str],
        *,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        batch_size: int = 64,
        verbose: bool = True,
        **options: Any,
    ) -> list[str]:
        """One random output for each text.

        Args:
            texts: The inputs.
            temperature: Below 1 the likely tokens gain; above 1 the unlikely ones.
            top_k: Draw only from this many likeliest tokens.
            top_p: Draw only from the fewest likeliest tokens that hold this much probability.
            seed: The same call with the same seed gives the same outputs.
        """
        refuse_ranking(options, "sampling ranks nothing.")
        checks.reject_if_given("pass it to `translate`.", mbr_samples=options.get("mbr_samples"))
        options = _without_memory(options, "a sample is the model's own.")
        temperature = checks.positive("temperature", temperature)
        sampler = Sampler(top_k, 1.0 if top_p is None else top_p)
        seed = random.getrandbits(62) if seed is None else checks.integer("seed", seed, 0)
        batch, graphs = self.search_batch(texts, options, verbose), self.graphs

        def draw(rows: np.ndarray) -> Iterable[np.ndarray]:
            # Each text has its own random numbers, so its neighbours change nothing.
            draws = [np.random.default_rng([seed, row]) for row in rows]
            noise = np.array([draw.random([1, MAX_OUTPUT_LENGTH]) for draw in draws], np.float32)
            tensors = batch.inputs(rows), noise, temperature
            drawn = graphs.run(graphs.sample, (batch.options, sampler), *tensors)
            return [best[0].ids for best in batch.outputs(rows, drawn)]

        drawn = in_batches(draw, batch.sources.lengths, batch_size, verbose)
        return [text for text, _ in self._joined_texts(batch, drawn, verbose)]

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
        pipeline = self.codec.pipeline(split_sentences=False)
        segments = [
            [pipeline.whole(source)] if isinstance(target, str) else pipeline.segments(source)
            for source, target in zip(sources, listed, strict=True)
        ]
        tokenized = Sources(self.codec, segments)
        labels, rows = self._labels(listed, tokenized.segments), tokenized.owners
        scored = self._score_ids(tokenized, rows, labels, batch_size, verbose, attention=False)
        return [Score(sum(log_probs), log_probs) for log_probs, _ in scored]

    @_also_for_one_text
    def encode(
        self, texts: Iterable[str], *, batch_size: int = 64, verbose: bool = True
    ) -> np.ndarray:
        """Sentence embeddings, `[n, width]`: the context vectors."""
        graphs, whole = self.graphs, self.codec.pipeline().whole
        sources = Sources(graphs.codec, [[whole(text)] for text in checks.texts("texts", texts)])
        if not sources.segments:
            return self.encode([""])[:0]

        def encode(rows: np.ndarray) -> np.ndarray:
            return graphs.run(graphs.encode, (), sources.padded(rows)).numpy()

        return np.stack(in_batches(encode, sources.lengths, batch_size, verbose))

    def beam_steps(self, text: str, **options: Any) -> list[BeamStep]:
        """One beam search, step by step: which prefixes lived, and with what scores."""
        hidden = {name: options.get(name) for name in ("mbr_samples", "coverage_penalty")}
        checks.reject_if_given("the steps show a beam ranked by log probability.", **hidden)
        checks.reject_if_on(
            "the steps show one search.", split_sentences=options.get("split_sentences")
        )
        options = _without_memory(options, "the steps show the model's own search.")
        texts = [checks.instance("text", text, str, "'Hello.'")]
        batch = self.search_batch(texts, options | {"split_sentences": False})
        with refusing_costly_searches():
            search, state = self.graphs.build_search(batch.options, batch.inputs(np.array([0])))

        def prefixes(sequences: Iterable[tuple[np.ndarray, float]], scale: float) -> list[Prefix]:
            return [
                Prefix(
                    self._tokens(ids, batch.sources.segments[0]), float(total), float(total / scale)
                )
                for ids, total in sequences
                if np.isfinite(total)
            ]

        beams = search.start(state)
        steps: list[BeamStep] = []
        while batch.sources.lengths[0] and search.is_open(beams):
            beams, length = search.advance(beams), len(steps) + 1
            scale = length**batch.options.length_penalty
            live = zip(beams.prefixes[0].numpy(), beams.log_probs[0].numpy(), strict=True)
            best = zip(*(part[0].numpy() for part in beams.best), strict=True)
            ended = [(ids, score * scale) for ids, size, score in best if size == length]
            steps.append(BeamStep(length, prefixes(live, scale), prefixes(ended, scale)))
        return steps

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
        codec, tokenizer = self.codec, self.source_tokenizer
        places = ("line", lines) if lines else ("text", None)
        wholes = [codec.pipeline().whole(text).text for text in texts] if codec.tags else []
        notices = [tag_notice(tokenizer, wholes, *places)]
        # With placeholders what is unseen comes through, and subwords spell it in bytes.
        if codec.placeholders is None and not isinstance(tokenizer.untagged(), SubwordTokenizer):
            segments = [*map(codec.pipeline(split_sentences).segments, texts)]
            read = [[segment.text for segment in own] for own in segments]
            lost = [[segment.source for segment in own if segment.is_lost] for own in segments]
            notices += [unseen_notice(tokenizer, read, *places), lost_notice(lost, *places)]
        return [*filter(None, notices)]

    @property
    def training_pairs(self) -> Corpus:
        """The pairs that it is known to have trained on: up to 100,000 of each `fit`.

        A training folder keeps them, and a `.keras` file does not. So a model that was opened from
        a file has none. One that was opened from the folder answers them as they are written.
        """
        return self.pairs[0].all()

    def has_trained_on(self, sources: list[str]) -> list[bool]:
        """Which sources are among the `training_pairs`, or have a sentence or a word that is."""
        trained = [source for pairs in self.pairs for source in pairs.all().sources]
        seen = {*map(source_hash, to_ids(self.source_tokenizer, trained))}
        seen = seen.union(*(member.statistics.source_hashes for member in self.members))
        return [
            source_hash(ids) in seen or any(s.answer for s in self.memory.lookup.segments(source))
            for source, ids in zip(sources, to_ids(self.source_tokenizer, sources), strict=True)
        ]

    def search_batch(
        self,
        texts: Iterable[str],
        options: dict[str, Any],
        verbose: bool = False,
        skips_answered: bool = False,
    ) -> SearchBatch:
        """The texts of one call, in segments, with what the memory answers."""
        texts, chosen = checks.texts("texts", texts), self.options(options)
        proposes = self.tuning.takes_proposals and self.corrections and chosen.memory is not False
        score = partial(self.score, verbose=False) if proposes else None
        batch = SearchBatch(self.codec, self.memory, texts, chosen, score, skips_answered)
        is_split = options.get("split_sentences")
        for notice in self.notices(texts, split_sentences=is_split) if verbose else ():
            warnings.warn(notice, stacklevel=6)
        return batch

    def _joined_texts(
        self, batch: SearchBatch, rows: list[np.ndarray], verbose: bool
    ) -> list[tuple[str, bool]]:
        """The output of each of the caller's texts, and whether it was cut."""
        by_text, segments = batch.sources.by_text, batch.sources.segments
        outputs = map(batch.pipeline.restore, segments, self.codec.to_texts(rows))
        are_cut = [not all(map(_is_finished, own)) for own in by_text(rows)]
        if verbose and (notice := cut_notice(are_cut, "text")):
            warnings.warn(notice, stacklevel=6)
        return [*zip(map(joined, by_text(segments), by_text(outputs)), are_cut, strict=True)]

    def _tokens(self, ids: np.ndarray, segment: Segment) -> list[str]:
        tokens = self.target_tokenizer.to_tokens(ids)
        return with_originals(tokens, segment.originals, segment.is_ordered)

    def _find(
        self, batch: SearchBatch, batch_size: int, verbose: bool, exhaustive: bool = False
    ) -> list[list[Output]]:
        """The best outputs of each segment."""
        graphs = self.graphs

        def search(rows: np.ndarray) -> Iterable[list[Output]]:
            if exhaustive:
                result = exhaustive_search(*graphs.build_search(batch.options, batch.inputs(rows)))
            else:
                result = graphs.run(graphs.search, (batch.options,), batch.inputs(rows))
            return batch.outputs(rows, result)

        most = 1 if exhaustive else batch.max_batch_size
        size = min(checks.integer("batch_size", batch_size), most)
        return in_batches(search, batch.sources.lengths, size, verbose)

    def _describe(
        self,
        batch: SearchBatch,
        found: list[list[Output]],
        n_best: int,
        attention: bool,
        batch_size: int,
    ) -> list[list[Hypothesis]]:
        """Outputs with their details. Teacher forcing gives those, so search need not keep them."""
        codec, sources = self.codec, batch.sources
        found = self._with_answers(sources.segments, found, n_best)
        rows = np.array([row for row, best in enumerate(found) for _ in best], int)
        outputs = [output for best in found for output in best]
        labels = [output.ids for output in outputs]
        scored = self._score_ids(sources, rows, labels, batch_size, False, self.has_attention)
        first_tag = self.source_tokenizer.untagged().vocabulary_size
        described: list[list[Hypothesis]] = [[] for _ in found]
        for row, output, text, (log_probs, weights) in zip(
            rows, outputs, codec.to_texts(labels), scored, strict=True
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
                tokens=self._tokens(output.ids, segment),
                score=output.score,
                log_prob=sum(log_probs, 0.0),
                token_log_probs=log_probs,
                finished=finished,
                attention=weights[:, : len(read)] if attention else None,
                source_tokens=read if attention else None,
                flags=flags_of(codec, segment, text, finished, coverage),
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
        rows = iter(to_ids(self.target_tokenizer, [*chain(*answers)]))
        return [
            [Output(np.append(next(rows)[:MAX_LENGTH], EOS), 0.0) for _ in own] + outputs
            for own, outputs in zip(answers, found, strict=True)
        ]

    def _score_ids(
        self,
        sources: Sources,
        owners: np.ndarray,
        labels: list[np.ndarray],
        batch_size: int,
        verbose: bool,
        attention: bool,
    ) -> list[tuple[list[float], Any]]:
        """Token log probabilities and attention for each row of `labels`.

        `owners` holds, for each of those rows, the position of its segment.
        """
        graphs = self.graphs

        def score(rows: np.ndarray) -> Iterable[tuple[list[float], Any]]:
            padded = sources.padded(owners[rows]), pad_with_eos([labels[row] for row in rows])
            log_probs, weights = graphs.run(graphs.score_targets, (), *padded)
            log_probs, weights = log_probs.numpy(), weights.numpy() if attention else weights
            for index, length in enumerate(len(labels[row]) for row in rows):
                own_weights = weights[index, :length] if attention else None
                yield log_probs[index, :length].tolist(), own_weights

        lengths = np.maximum(sources.lengths[owners], lengths_of(labels))
        return in_batches(score, lengths, batch_size, verbose)

    def _labels(self, listed: list[Any], segments: list[Segment]) -> list[np.ndarray]:
        """The ids of each target, with one eos."""
        rows = to_ids(self.target_tokenizer, [t if isinstance(t, str) else "" for t in listed])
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


def _without_memory(options: dict[str, Any], reason: str) -> dict[str, Any]:
    checks.reject_if_on(reason, memory=options.get("memory"))
    return options | {"memory": False}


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
        Translated(each.source, own)
        for each, own in pairs
        if each.text or each.answer or each.is_lost
    ]
    hypotheses = []
    for rank in range(max(map(len, found))):
        parts = [own[min(rank, len(own) - 1)] for own in found]
        text = joined(segments, [part.text for part in parts])
        hypotheses.append(
            combined(
                text, [part for part in parts if part.tokens or part.flags] or parts[:1], translated
            )
        )
    return hypotheses
