"""Whether pairs run the way that a model's training pairs do, as far as their spelling shows."""

import math
from collections import Counter

from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.patterns import canonical
from kseq2seq.text.tags import text_of


def seem_swapped(pairs: Corpus, training: Corpus) -> bool:
    """Whether the pairs' sources are clearly spelled like training's targets, and the reverse.

    That is so if they are on the whole as unlike as two languages, or if far more of them lean that
    way than chance would have it, by a sign test.
    """
    if not (training and (values := _backwardness(pairs.filled().sample(500), training))):
        return False
    backward, forward = sum(value > 0 for value in values), sum(value < 0 for value in values)
    return sum(values) > len(values) or backward - forward > 3 * math.sqrt(backward + forward)


def _backwardness(pairs: Corpus, training: Corpus) -> list[float]:
    """For each pair, how much more its source looks like a target, and its target like a source.

    This is naive Bayes over character n-grams. An n-gram g speaks for a target by

        w(g) = log( (its share in the training targets + ε) / (that in the sources + ε) )

    and a pair's value is the mean w of its source, less that of its target. So it is negative for
    most pairs that run the right way, and above 1 for swapped pairs of two languages.
    """
    sample = training.sample(2000)
    texts = [*map(text_of, sample.sources)], sample.targets
    in_sources, in_targets = (Counter(g for text in side for g in _ngrams(text)) for side in texts)
    of_sources, of_targets = max(1, in_sources.total()), max(1, in_targets.total())
    smoothing = 1 / min(of_sources, of_targets)

    def likeness_to_targets(text: str) -> float:
        weights = [
            math.log(in_targets[ngram] / of_targets + smoothing)
            - math.log(in_sources[ngram] / of_sources + smoothing)
            for ngram in _ngrams(text_of(text))
        ]
        return sum(weights) / len(weights)

    return [likeness_to_targets(source) - likeness_to_targets(target) for source, target in pairs]


def _ngrams(text: str) -> list[str]:
    marked = f"\n{canonical(text)[:200]}\n"
    return [marked[at : at + n] for n in (1, 2, 3) for at in range(len(marked) - n + 1)]
