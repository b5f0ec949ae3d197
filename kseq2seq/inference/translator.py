"""What a model does with text: translate, search, sample, score and encode."""

import random
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.hypotheses import BeamStep, Hypothesis, Prefix, Score, joined
from kseq2seq.data.batching import lengths_of, pad_with_eos, to_ids
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.notices import cut_notice, paragraph_notice, tag_notice, unseen_notice
from kseq2seq.data.placeholders import with_originals, with_placeholders
from kseq2seq.data.tokenizers import EOS, UNK, Tokenizer
from kseq2seq.inference.batching import Output, SearchBatch, Sources, in_batches
from kseq2seq.inference.graphs import InferenceGraphs
from kseq2seq.search.exhaustive import exhaustive_search
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, refuse_ranking
from kseq2seq.search.sampling import Sampler

_FEW_PARAGRAPHS = 0.05


def _also_for_one_text(method: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a method over a list of texts take a single text, and give that text's result."""

    @wraps(method)
    def for_one_or_many(self: Any, texts: Any, **options: Any) -> Any:
        if isinstance(texts, str):
            return method(self, [texts], **options)[0]
        return method(self, texts, **options)

    return for_one_or_many


class Translator:
    """What a model can do with text.

    The methods take a list of texts and give a result for each; `translate`, `search`, `sample`
    and `encode` also take a single text, and give its result. `batch_size` is the most texts that
    are decoded together, and changes no result. `verbose=False` hides the progress of long work
    and the `notices`. `**options` are those of `SearchOptions`.
    """

    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    _graphs: InferenceGraphs

    @property
    def has_attention(self) -> bool:
        """Whether `search` can return attention weights."""
        return self._graphs.members[0].network.decoder.attention is not None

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
        if options.get("n_best") != 1:
            reason = "`translate` gives one output; use `search`."
            checks.reject_if_given(reason, n_best=options.get("n_best"))
        batch = self._search_batch(texts, options, verbose)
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
        self._graphs.require_attention(return_attention=return_attention)
        if exhaustive:
            given = {name: options.get(name) for name in ("beam_size", "mbr_samples")}
            given["fast"] = options.get("fast") or None
            checks.reject_if_given("exhaustive search scores every sequence.", **given)
        batch = self._search_batch(texts, options, verbose)
        found = self._find(batch, batch_size, verbose, exhaustive)
        described = self._describe(batch.sources, found, return_attention, batch_size)
        return [
            parts[0] if len(parts) == 1 else [joined([best for [best] in parts])]
            for parts in batch.by_text(described)
        ]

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
        temperature = checks.positive("temperature", temperature)
        sampler = Sampler(top_k, 1.0 if top_p is None else top_p)
        seed = random.getrandbits(62) if seed is None else checks.integer("seed", seed, 0)
        batch, graphs = self._search_batch(texts, options, verbose), self._graphs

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
        tokenized, owners = Sources(self._graphs.codec, sources), np.arange(len(sources))
        # Tokens come from `search`, so their source is read as it was there.
        tokenized.hide_names(self._graphs, np.flatnonzero([not isinstance(t, str) for t in listed]))
        labels = self._labels(listed, tokenized.originals)
        scored = self._score_ids(tokenized, owners, labels, batch_size, verbose, attention=False)
        return [Score(sum(log_probs), log_probs) for log_probs, _ in scored]

    @_also_for_one_text
    def encode(
        self, texts: Iterable[str], *, batch_size: int = 64, verbose: bool = True
    ) -> np.ndarray:
        """Sentence embeddings, `[n, width]`: the context vectors."""
        graphs = self._graphs
        sources = Sources(graphs.codec, checks.texts("texts", texts))
        if not sources.texts:
            return self.encode([""])[:0]

        def encode(rows: np.ndarray) -> np.ndarray:
            return graphs.run(graphs.encode, (), sources.padded(rows)).numpy()

        return np.stack(in_batches(encode, sources.lengths, batch_size, verbose))

    def beam_steps(self, text: str, **options: Any) -> list[BeamStep]:
        """One beam search, step by step: which prefixes lived, and with what scores."""
        hidden = {name: options.get(name) for name in ("mbr_samples", "coverage_penalty")}
        checks.reject_if_given("the steps show a beam ranked by log probability.", **hidden)
        checks.reject_if_given(
            "the steps show one search.", split_sentences=options.get("split_sentences") or None
        )
        batch = self._search_batch([checks.instance("text", text, str, "'Hello.'")], options)
        search, state = self._graphs.build_search(batch.options, batch.inputs(np.array([0])))
        beams = search.start(state)
        steps: list[BeamStep] = []
        while batch.sources.lengths[0] and search.is_open(beams):
            beams, length = search.advance(beams), len(steps) + 1
            scale = length**batch.options.length_penalty
            live = zip(beams.prefixes[0].numpy(), beams.log_probs[0].numpy(), strict=True)
            best = zip(*(part[0].numpy() for part in beams.best), strict=True)
            ended = [(ids, score * scale) for ids, size, score in best if size == length]
            kinds = [
                [
                    Prefix(
                        self._tokens(ids, batch.sources.originals[0]),
                        float(total),
                        float(total / scale),
                    )
                    for ids, total in kind
                    if np.isfinite(total)
                ]
                for kind in (live, ended)
            ]
            steps.append(BeamStep(length, *kinds))
        return steps

    def notices(
        self, texts: list[str], *, lines: Sequence[int] | None = None, split_sentences: bool = False
    ) -> list[str]:
        """What `translate` warns of: unseen characters, unseen tags, and several sentences.

        The notices count the texts from 1, or else name them by their `lines`.
        """
        graphs, places = self._graphs, ("line", lines) if lines else ("text", None)
        notices = [tag_notice(self.source_tokenizer, texts, *places)]
        if graphs.codec.placeholders is None:  # Otherwise what is unseen comes through.
            notices.append(unseen_notice(self.source_tokenizer, texts, *places))
        share = graphs.members[0].observed.paragraph_share
        if not split_sentences and share is not None and share < _FEW_PARAGRAPHS:
            are_several = [len(graphs.codec.sentences(text)) > 1 for text in texts]
            notices.append(paragraph_notice(are_several, *places))
        return [*filter(None, notices)]

    @property
    def training_pairs(self) -> Corpus:
        """The pairs that it is known to have trained on: up to 100,000 of each `fit`.

        A training folder keeps them, and a `.keras` file does not. So a model that was opened from
        a file has none.
        """
        return self._graphs.members[0].observed.pairs

    def has_trained_on(self, sources: list[str]) -> list[bool]:
        """Which sources are among the `training_pairs`, as the model reads them."""
        members = zip(self._graphs.members, self._graphs.codec.source_tokenizers, strict=True)
        seen = [member.observed.has_seen(sources, tokenizer) for member, tokenizer in members]
        return np.any(seen, axis=0).tolist()

    def _search_batch(
        self, texts: Iterable[str], options: dict[str, Any], verbose: bool = False
    ) -> SearchBatch:
        texts = checks.texts("texts", texts)
        batch = SearchBatch(self._graphs, texts, options)
        is_split = options.get("split_sentences", False)
        for notice in self.notices(texts, split_sentences=is_split) if verbose else ():
            warnings.warn(notice, stacklevel=5)
        return batch

    def _joined_texts(
        self, batch: SearchBatch, rows: list[np.ndarray], verbose: bool
    ) -> list[tuple[str, bool]]:
        """The output of each of the caller's texts, and whether it was cut."""
        texts = batch.by_text(self._graphs.codec.to_texts(rows, batch.sources.originals))
        are_cut = [any(len(ids) and ids[-1] != EOS for ids in own) for own in batch.by_text(rows)]
        if verbose and (notice := cut_notice(are_cut, "text")):
            warnings.warn(notice, stacklevel=5)
        return [(" ".join(own), is_cut) for own, is_cut in zip(texts, are_cut, strict=True)]

    def _tokens(self, ids: np.ndarray, originals: list[str]) -> list[str]:
        return with_originals(self.target_tokenizer.to_tokens(ids), originals)

    def _find(
        self, batch: SearchBatch, batch_size: int, verbose: bool, exhaustive: bool = False
    ) -> list[list[Output]]:
        """The best outputs of each text."""
        graphs = self._graphs

        def search(rows: np.ndarray) -> Iterable[list[Output]]:
            if exhaustive:
                result = exhaustive_search(*graphs.build_search(batch.options, batch.inputs(rows)))
            else:
                result = graphs.run(graphs.search, (batch.options,), batch.inputs(rows))
            return batch.outputs(rows, result)

        def find(rows: np.ndarray) -> Iterable[list[Output]]:
            found: dict[int, list[Output]] = {}
            for group in batch.alike(rows):
                found.update(zip(group, search(group), strict=True))
            return [found[row] for row in rows]

        most = 1 if exhaustive else batch.max_batch_size
        size = min(checks.integer("batch_size", batch_size), most)
        return in_batches(find, batch.sources.lengths, size, verbose)

    def _describe(
        self, sources: Sources, found: list[list[Output]], attention: bool, batch_size: int
    ) -> list[list[Hypothesis]]:
        """Outputs with their details. Teacher forcing gives those, so search need not keep them."""
        owners = np.array([index for index, best in enumerate(found) for _ in best], int)
        outputs = [output for best in found for output in best]
        labels = [output.ids for output in outputs]
        scored = self._score_ids(sources, owners, labels, batch_size, False, attention)
        texts = self._graphs.codec.to_texts(labels, [sources.originals[i] for i in owners])
        described: list[list[Hypothesis]] = [[] for _ in found]
        for owner, output, text, (log_probs, weights) in zip(
            owners, outputs, texts, scored, strict=True
        ):
            originals = sources.originals[owner]
            read = self.source_tokenizer.to_tokens([*sources.ids[0][owner], EOS])
            hypothesis = Hypothesis(
                text=text,
                tokens=self._tokens(output.ids, originals),
                score=output.score,
                log_prob=sum(log_probs, 0.0),
                token_log_probs=log_probs,
                finished=not len(output.ids) or bool(output.ids[-1] == EOS),
                attention=weights[:, : len(read)] if attention else None,
                source_tokens=with_originals(read, originals) if attention else None,
            )
            described[owner].append(hypothesis)
        return described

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

        `owners` holds, for each of those rows, the position of its source.
        """
        graphs = self._graphs

        def score(rows: np.ndarray) -> Iterable[tuple[list[float], Any]]:
            padded = sources.padded(owners[rows]), pad_with_eos([labels[row] for row in rows])
            log_probs, weights = graphs.run(graphs.score_targets, (), *padded)
            log_probs, weights = log_probs.numpy(), weights.numpy() if attention else weights
            for index, length in enumerate(len(labels[row]) for row in rows):
                own_weights = weights[index, :length] if attention else None
                yield log_probs[index, :length].tolist(), own_weights

        lengths = np.maximum(sources.lengths[owners], lengths_of(labels))
        return in_batches(score, lengths, batch_size, verbose)

    def _labels(self, listed: list[Any], originals: list[list[str]]) -> list[np.ndarray]:
        """The ids of each target, with one eos."""
        rows = to_ids(self.target_tokenizer, [t if isinstance(t, str) else "" for t in listed])
        id_of = {token: i for i, token in enumerate(self.target_tokenizer.vocabulary) if i >= UNK}
        for index, target in enumerate(listed):
            if not isinstance(target, str):
                tokens = checks.texts(f"targets[{index}]", target)
                tokens = tokens[:-1] if tokens[-1:] == ["</s>"] else tokens
                tokens = with_placeholders(tokens, originals[index])
                for token in set(tokens) - id_of.keys():
                    raise ValueError(f"`targets[{index}]`: {token!r} is not in the vocabulary.")
                rows[index] = np.array([id_of[token] for token in tokens], np.int32)
            if len(rows[index]) > MAX_OUTPUT_LENGTH:
                raise ValueError(
                    f"Target {index + 1:,} has {len(rows[index]):,} tokens; the limit is "
                    f"{MAX_OUTPUT_LENGTH}. Split it into sentences."
                )
        return [np.append(row, EOS) for row in rows]
