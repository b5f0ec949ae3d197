"""What the tests of `fill` use in place of a model, so that they trace no graph."""

import math
from types import SimpleNamespace

import kseq2seq as ks


class StandIn:
    """Answers as a dictionary or a function says, with the confidence 0.5.

    An answer may also be a list of hypotheses, each a text, a confidence and any flags. `asked`
    holds the sources that it was given.
    """

    def __init__(self, answers=str.upper, *, has_tags=False, folder=None, languages=None):
        self._answer = answers if callable(answers) else answers.__getitem__
        self.source_tokenizer = SimpleNamespace(has_tags=has_tags)
        self.own_tuning = SimpleNamespace(languages=languages)
        self.corrections = folder and folder / "corrections.tsv"
        self.training_pairs = ks.Corpus([], [])
        self.asked = []

    def options(self, keywords):
        return ks.SearchOptions.of(keywords)

    def notices(self, texts, **_):
        return []

    def search(self, texts, *, verbose, n_best=1):
        self.asked += texts
        found = ([(x, 0.5)] if isinstance(x, str) else x for x in map(self._answer, texts))
        return [[hypothesis(*each) for each in own[:n_best]] for own in found]


def hypothesis(text, confidence, *flags):
    """With the confidence NaN, it is a source that was only passed through."""
    log_prob = math.log(confidence)
    return ks.Hypothesis(text, [text], log_prob, log_prob, [log_prob], True, flags=[*flags])


def filled(path, model=None, **options):
    """Fills the document into a new file beside it, and gives that file."""
    out = path.with_name(f"filled-{path.name}")
    out.unlink(missing_ok=True)
    ks.fill(model or StandIn(), path, out, **{"verbose": False} | options)
    return out


def filled_text(path, model=None, **options):
    return filled(path, model, **options).read_bytes().decode()
