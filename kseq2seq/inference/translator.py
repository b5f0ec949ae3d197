"""What a model does with text: translate, search, sample, score, encode and export."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq import checks
from kseq2seq.checks import FilePath
from kseq2seq.data.batching import MAX_LENGTH, lengths_of, pad, to_ids
from kseq2seq.data.tokenizers import EOS, SOS, UNK, Tokenizer
from kseq2seq.export.litert import write_litert
from kseq2seq.export.saved_model import write_saved_model
from kseq2seq.inference.batching import Request, check_wording, in_batches, strings_at
from kseq2seq.inference.graphs import Decoding
from kseq2seq.inference.hypotheses import BeamStep, Hypothesis, Prefix, Score
from kseq2seq.search.exhaustive import exhaustive_search
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchOptions, refuse_ranking
from kseq2seq.search.sampling import Sampler
from kseq2seq.search.step import SearchResult

FORMATS = ("tf_saved_model", "litert")


class Translator:
    """What a model can do with text.

    The methods share two arguments. `batch_size` is the most texts that are decoded together; it
    changes no result. `verbose=False` hides the progress bar, which long work shows on standard
    error. `**options` are those of `SearchOptions`.
    """

    source_tokenizer: Tokenizer
    target_tokenizer: Tokenizer
    _decoding: Decoding

    def translate(
        self, texts: Iterable[str], *, batch_size: int = 64, verbose: bool = True, **options: Any
    ) -> list[str]:
        """The best output for each text, by beam search. A blank text gives `""`."""
        checks.reject_if_given(
            "`translate` gives one output; use `search`.", n_best=options.get("n_best")
        )
        found = self._find(checks.texts("texts", texts), options, False, batch_size, verbose)
        return self._to_texts([best[0][0] for best in found])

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
        texts = checks.texts("texts", texts)
        self._decoding.require_attention(return_attention=return_attention)
        if exhaustive:
            given = {name: options.get(name) for name in ("beam_size", "mbr_samples")}
            checks.reject_if_given("exhaustive search scores every sequence.", **given)
        found = self._find(texts, options, exhaustive, batch_size, verbose)
        sources = [text for text, best in zip(texts, found, strict=True) for _ in best]
        outputs = [output for best in found for output in best]
        described = iter(self._describe(sources, outputs, return_attention, batch_size))
        return [[next(described) for _ in best] for best in found]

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
        sampler = Sampler(temperature, top_k, 1.0 if top_p is None else top_p)
        seed = random.getrandbits(62) if seed is None else checks.integer("seed", seed, 0)
        request = self._request(checks.texts("texts", texts), options)
        graph = self._decoding.graph(
            "sample", request.options, sampler, wording=(*request.wording,)
        )

        def draw(rows: np.ndarray) -> Iterable[np.ndarray]:
            draws = [np.random.default_rng([seed, row]) for row in rows]
            noise = np.array([draw.random([1, MAX_OUTPUT_LENGTH]) for draw in draws], np.float32)
            return [
                best[0][0] for best in request.outputs(rows, graph(*request.inputs(rows), noise))
            ]

        return self._to_texts(in_batches(draw, request.lengths, batch_size, verbose))

    def score(
        self,
        sources: Iterable[str],
        targets: Iterable[str | Sequence[str]],
        *,
        batch_size: int = 64,
        verbose: bool = True,
    ) -> list[Score]:
        """How likely each target is. A target is a text, or a list of tokens; eos is implied."""
        sources, labels = checks.texts("sources", sources), self._labels(targets)
        checks.same_length(sources=sources, targets=labels)
        forced = self._force(sources, labels, batch_size, verbose, attention=False)
        return [Score(sum(log_probs), log_probs) for log_probs, _ in forced]

    def encode(
        self, texts: Iterable[str], *, batch_size: int = 64, verbose: bool = True
    ) -> np.ndarray:
        """Sentence embeddings, `[n, width]`: the context vectors."""
        texts, graph = checks.texts("texts", texts), self._decoding.graph("encode")
        if not texts:
            return self.encode([""])[:0]
        lengths = self._source_lengths(texts)
        return np.stack(
            in_batches(
                lambda rows: graph(strings_at(texts, rows)).numpy(), lengths, batch_size, verbose
            )
        )

    def beam_steps(self, text: str, **options: Any) -> list[BeamStep]:
        """One beam search, step by step: which prefixes lived, and with what scores."""
        hidden = {name: options.get(name) for name in ("mbr_samples", "coverage_penalty")}
        checks.reject_if_given("the steps show a beam ranked by log probability.", **hidden)
        request = self._request([checks.instance("text", text, str, "'Hello.'")], options)
        search, state = self._decoding.pose(request.options, *request.inputs(np.array([0])))
        beams = search.start(state)
        steps: list[BeamStep] = []
        while request.lengths[0] and search.is_open(beams):
            beams, length = search.advance(beams), len(steps) + 1
            scale = length**request.options.length_penalty
            live = zip(beams.prefixes[0].numpy(), beams.log_probs[0].numpy(), strict=True)
            best = zip(*(part[0].numpy() for part in beams.best), strict=True)
            ended = [(ids, score * scale) for ids, size, score in best if size == length]
            kinds = [
                [
                    Prefix(self.target_tokenizer.to_tokens(ids), float(total), float(total / scale))
                    for ids, total in kind
                    if np.isfinite(total)
                ]
                for kind in (live, ended)
            ]
            steps.append(BeamStep(length, *kinds))
        return steps

    def export(
        self,
        filepath: FilePath,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: None = None,
        *,
        int8: bool = False,
        **options: Any,
    ) -> None:
        """Writes a folder for serving.

        Args:
            filepath: The folder.
            format: `"tf_saved_model"` takes text and gives text, with the search options inside.
                `"litert"` is for devices, and leaves the search to its caller.
            int8: For LiteRT, store the weights in eight bits.
        """
        checks.reject_if_given("the signatures are fixed.", input_signature=input_signature)
        if checks.choice("format", format, FORMATS) == "litert":
            checks.reject_if_given("the caller of a LiteRT model does the search.", **options)
            write_litert(self._decoding, Path(filepath), int8)
        else:
            checks.reject_if_given("it needs `format=litert`.", int8=int8 or None)
            settings = SearchOptions.of(options)
            check_wording(self._decoding, settings.wording(None))
            write_saved_model(self._decoding, Path(filepath), settings)
        if verbose is not False:
            print(f"Exported the model to {filepath}")

    def _find(
        self,
        texts: list[str],
        options: dict[str, Any],
        exhaustive: bool,
        batch_size: int,
        verbose: bool,
    ) -> list[list[tuple[np.ndarray, float]]]:
        """For each text the ids and score of its best outputs. A blank text has an empty one."""
        request = self._request(texts, options)
        settings = request.options

        def enumerate_all(*inputs: Any) -> SearchResult:
            search, state = self._decoding.pose(settings, *inputs)
            return exhaustive_search(
                search.step,
                state,
                context=search.context,
                start_id=SOS,
                end_id=EOS,
                n_best=settings.n_best,
                max_length=int(search.limits[0]),
                length_penalty=settings.length_penalty,
                penalty=search.penalty,
            )

        graph = self._decoding.graph("search", settings, wording=(*request.wording,))
        run = enumerate_all if exhaustive else graph
        room = min(checks.integer("batch_size", batch_size), 1 if exhaustive else request.room)
        return in_batches(
            lambda rows: request.outputs(rows, run(*request.inputs(rows))),
            request.lengths,
            room,
            verbose,
        )

    def _request(self, texts: list[str], options: dict[str, Any]) -> Request:
        return Request(self._decoding, texts, self._source_lengths(texts), options)

    def _describe(
        self,
        sources: list[str],
        outputs: list[tuple[np.ndarray, float]],
        attention: bool,
        batch_size: int,
    ) -> list[Hypothesis]:
        """Teacher forcing gives the details, so search need not carry them along."""
        labels = [ids for ids, _ in outputs]
        forced = self._force(sources, labels, batch_size, verbose=False, attention=attention)
        source_ids = to_ids(self.source_tokenizer, sources)
        hypotheses = []
        for index, text in enumerate(self._to_texts(labels)):
            (ids, score), (log_probs, weights) = outputs[index], forced[index]
            tokens = self.target_tokenizer.to_tokens(ids)
            finished = not tokens or bool(ids[-1] == EOS)
            hypothesis = Hypothesis(text, tokens, score, sum(log_probs, 0.0), log_probs, finished)
            if attention:
                read = self.source_tokenizer.to_tokens([*source_ids[index], EOS])
                hypothesis = replace(
                    hypothesis, attention=weights[:, : len(read)], source_tokens=read
                )
            hypotheses.append(hypothesis)
        return hypotheses

    def _force(
        self,
        sources: list[str],
        labels: list[np.ndarray],
        batch_size: int,
        verbose: bool,
        attention: bool,
    ) -> list[tuple[list[float], Any]]:
        def force(rows: np.ndarray) -> Iterable[tuple[list[float], Any]]:
            graph = self._decoding.graph("force")
            log_probs, weights = graph(strings_at(sources, rows), pad([labels[i] for i in rows]))
            log_probs, weights = log_probs.numpy(), weights.numpy() if attention else weights
            for index, row in enumerate(rows):
                length = len(labels[row])
                yield (
                    log_probs[index, :length].tolist(),
                    weights[index, :length] if attention else None,
                )

        lengths = np.maximum(self._source_lengths(sources), lengths_of(labels))
        return in_batches(force, lengths, batch_size, verbose)

    def _source_lengths(self, texts: list[str]) -> np.ndarray:
        tokenizers = [member.source_tokenizer for member in self._decoding.members]
        lengths = np.max([lengths_of(to_ids(tokenizer, texts)) for tokenizer in tokenizers], axis=0)
        for index in np.flatnonzero(lengths > MAX_LENGTH):
            raise ValueError(
                f"Text {index + 1:,}, {texts[index][:30]!r}…, has {lengths[index]:,} tokens; the "
                f"limit is {MAX_LENGTH}. Split it into sentences."
            )
        return lengths

    def _labels(self, targets: Iterable[str | Sequence[str]]) -> list[np.ndarray]:
        """The ids of each target, with one eos."""
        listed: list[Any] = (
            checks.texts("targets", targets) if isinstance(targets, str) else [*targets]
        )
        rows = to_ids(self.target_tokenizer, [t if isinstance(t, str) else "" for t in listed])
        id_of = {token: i for i, token in enumerate(self.target_tokenizer.vocabulary) if i >= UNK}
        for index, target in enumerate(listed):
            if not isinstance(target, str):
                tokens = checks.texts(f"targets[{index}]", target)
                tokens = tokens[:-1] if tokens[-1:] == ["</s>"] else tokens
                for token in set(tokens) - id_of.keys():
                    raise ValueError(f"`targets[{index}]`: {token!r} is not in the vocabulary.")
                rows[index] = np.array([id_of[token] for token in tokens], np.int32)
            if len(rows[index]) > MAX_OUTPUT_LENGTH:
                raise ValueError(
                    f"Target {index + 1:,} has {len(rows[index]):,} tokens; the limit is "
                    f"{MAX_OUTPUT_LENGTH}. Split it into sentences."
                )
        return [np.append(row, EOS) for row in rows]

    def _to_texts(self, rows: list[np.ndarray]) -> list[str]:
        chunks = (pad(rows[start : start + 1000]) for start in range(0, len(rows), 1000))
        return [text.decode() for ids in chunks for text in self._decoding.join(ids).numpy()]
