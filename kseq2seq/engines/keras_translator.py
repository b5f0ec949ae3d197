"""The translator of a Keras model, which can also sample, encode, and show a search's steps."""

import random
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from kseq2seq.common import checks
from kseq2seq.common.hypotheses import BeamStep
from kseq2seq.engines.graphs import Graphs, Member
from kseq2seq.engines.keras_engine import KerasEngine, outputs_of, refusing_costly_searches
from kseq2seq.search.options import MAX_OUTPUT_LENGTH, SearchKeywords, refuse_ranking
from kseq2seq.search.sampling import Sampler
from kseq2seq.search.watching import watch
from kseq2seq.translator.batching import Sources, in_batches
from kseq2seq.translator.card import Card
from kseq2seq.translator.engine import Output
from kseq2seq.translator.translator import Translator, also_for_one_text, without_memory


def parts_for(members: tuple[Member, ...]) -> dict[str, Any]:
    """The `card` and the `engine` of these members, of which the forward ones come first."""
    first, counts = members[0], [member.statistics for member in members]
    statistics = replace(
        first.statistics,
        is_from_wikipron=any(each.is_from_wikipron for each in counts),
        source_hashes=frozenset().union(*(each.source_hashes for each in counts)),
    )
    card = Card(
        source_tokenizers=[member.source_tokenizer.plain for member in members],
        target_tokenizer=first.target_tokenizer.plain,
        placeholders=first.placeholders,
        statistics=statistics,
        has_attention=first.network.decoder.attention is not None,
        backward_models=sum(member.is_backward for member in members),
    )
    return {"card": card, "engine": KerasEngine(members)}


@dataclass(frozen=True, eq=False)
class KerasTranslator(Translator):
    """A `Translator` whose engine is Keras."""

    engine: KerasEngine

    @property
    def graphs(self) -> Graphs:
        """From ids to ids, in TensorFlow."""
        return self.engine.graphs

    @also_for_one_text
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
        **options: Unpack[SearchKeywords],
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
        keywords = without_memory(options, "a sample is the model's own.")
        temperature = checks.positive("temperature", temperature)
        sampler = Sampler(top_k, 1.0 if top_p is None else top_p)
        seed = random.getrandbits(62) if seed is None else checks.integer("seed", seed, 0)
        batch, graphs = self.search_batch(texts, keywords, verbose), self.graphs

        def draw(rows: np.ndarray) -> list[list[Output]]:
            # Each text has its own random numbers, so its neighbours change nothing.
            draws = [np.random.default_rng([seed, row]) for row in rows]
            noise = np.array([draw.random([1, MAX_OUTPUT_LENGTH]) for draw in draws], np.float32)
            tensors = self.engine.inputs(*batch.inputs(rows)), noise, temperature
            with refusing_costly_searches():
                drawn = graphs.run(graphs.sample, (batch.options.traced(), sampler), *tensors)
            return outputs_of(drawn)

        found = batch.outputs(draw, batch_size, self.engine.threads, verbose, may_share=False)
        return [text for text, _ in self.joined_texts(batch, found, verbose)]

    def encode(
        self, texts: str | Iterable[str], *, batch_size: int = 64, verbose: bool = True
    ) -> np.ndarray:
        """Sentence embeddings, `[n, width]`: the context vectors."""
        if isinstance(texts, str):
            return self.encode([texts])[0]
        graphs, whole = self.graphs, self.card.pipeline().whole
        sources = Sources(self.card, [[whole(text)] for text in checks.texts("texts", texts)])
        if not sources.segments:
            return self.encode([""])[:0]

        def encode(rows: np.ndarray) -> np.ndarray:
            return graphs.run(graphs.encode, (), sources.padded(rows)).numpy()

        return np.stack(
            in_batches(encode, sources.lengths, batch_size, self.engine.threads, verbose)
        )

    def beam_steps(self, text: str, **options: Unpack[SearchKeywords]) -> list[BeamStep]:
        """One beam search, step by step: which prefixes lived, ended or were dropped."""
        hidden = {name: options.get(name) for name in ("mbr_samples", "coverage_penalty")}
        checks.reject_if_given("the steps show a beam ranked by log probability.", **hidden)
        checks.reject_if_on(
            "the steps show one search.", split_sentences=options.get("split_sentences")
        )
        keywords = without_memory(options, "the steps show the model's own search.")
        texts = [checks.instance("text", text, str, "'Hello.'")]
        batch = self.search_batch(texts, keywords | {"split_sentences": False})
        inputs = self.engine.inputs(*batch.inputs(np.array([0])))
        with refusing_costly_searches():
            search, state = self.graphs.build_search(batch.options, inputs)
        to_tokens = partial(self.tokens_of, segment=batch.sources.segments[0])
        return list(watch(search, state, to_tokens)) if batch.sources.lengths[0] else []
