"""What a fine-tuned run takes over from the training folder that it starts from.

The folder's pairs are trained on again, or the model would forget them. But a file that holds most
of them is their new edition, and replaces them. For any one source, a pair that the folder has
never seen outranks a correction, which outranks an old pair. In running text the counts add up.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from kseq2seq.folder import RunFolder
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.corrections import identity, read_corrections
from kseq2seq.pairs.kinds import is_running_text
from kseq2seq.pairs.stream import Pairs, chunks_of, parts_of
from kseq2seq.pairs.training_pairs import read_kept_pairs
from kseq2seq.pairs.twins import have_twins
from kseq2seq.text.tags import is_tagged
from kseq2seq.tool.runs.planning import Request, mixed, primary_sample, split_off, thinned

_REPLAYED_PER_NEW = 3
"""An epoch has at most this many of the earlier pairs for each new one."""

_FEW_PAIRS = 500
"""A tenth of fewer pairs than this would measure next to nothing."""

_NONE = Corpus([], [])


class Inheritance(NamedTuple):
    """How the folder's pairs and corrections join the new pairs."""

    replayed: Corpus = _NONE
    """The old pairs and the corrections that are trained on."""

    overruled: Corpus = _NONE
    """The rows of the new file that were there before, and that a correction has replaced."""

    new_corrections: Corpus = _NONE
    """The rows of the new file that replace a correction."""

    old_tokens: Corpus = _NONE
    """For running text, the old pairs with all their repeats, which the memory goes on counting."""

    dropped: int = 0
    """How many of the old pairs a new edition no longer has."""

    def mixed_into(self, pairs: Pairs) -> Pairs:
        """All that the run trains on. Old tokens of a word of the new text keep their weight."""
        pairs = pairs.without(self.overruled) if self.overruled else pairs
        others = _with_other_sources(self.replayed, pairs)
        if of_same_words := self.replayed.without(others):
            pairs = mixed(pairs, of_same_words, math.inf)
        return mixed(pairs, others, _REPLAYED_PER_NEW) if others else pairs


def inheritance(request: Request, base: RunFolder) -> Inheritance:
    """What the request's pairs make of the folder's."""
    new, old = parts_of(request.pairs)[0][0], base.training_pairs().last
    is_text = bool(base.record().get("thin") or old and is_running_text(old))

    # 1. The corrections. One token of a running text never outranks one.
    corrections = read_corrections(base.corrections, _has_tags(new))
    corrected = _corpus((source, each) for source in corrections for each in corrections[source])
    disputed = _with_same_sources(new, corrected)
    known = {*base.training_pairs().all(), *base.validation_pairs()}
    known.update(read_kept_pairs(base.overruled))
    newer = _NONE if is_text else _corpus(pair for pair in disputed if pair not in known)
    corrected, overruled = (_with_other_sources(each, newer) for each in (corrected, disputed))
    if overruled and len(overruled) == len(new):
        raise ValueError(f"{base.corrections} overrules every pair of {new.origin}. Add new pairs.")

    # 2. The old pairs. Those that the folder had itself replayed came from another file.
    kept, dropped = _NONE, 0
    of_last_file = old.without(read_kept_pairs(base.replayed))
    for group in (of_last_file, old.without(of_last_file)) if request.replays else ():
        if _is_edition(new, group, is_text):
            dropped += len(_with_other_sources(group, new).distinct())
        else:
            kept += group
    if is_text and kept:
        kept += _with_same_sources(base.validation_pairs(), new)
    kept = _with_other_sources(kept if is_text else _with_other_sources(kept, new), corrected)
    kept, corrected = (each.without(request.valid or _NONE) for each in (kept, corrected))
    replayed = corrected if request.replays else _with_same_sources(corrected, overruled)
    replayed += thinned(kept) if is_text else kept.distinct()
    return Inheritance(replayed, overruled, newer, kept if is_text else _NONE, dropped)


def unseen_validation(request: Request, base: RunFolder, replayed: Corpus) -> Corpus | None:
    """Validation pairs that no ancestor has trained on; or None, if the folder cannot tell."""
    if not (trained_on := base.training_pairs().all() + replayed):
        return None
    new, earlier = parts_of(request.pairs)[0][0], base.validation_pairs().without(trained_on)
    sample = primary_sample(request.pairs, request.seed).filled()
    are_seen = have_twins(sample, trained_on, by_target=False)
    unseen = sample.select(row for row, is_seen in enumerate(are_seen) if not is_seen)
    # A file of little else than those pairs is there to be trained on.
    if _is_edition(new, earlier, is_text=False) and len(sample) > 2 * len(earlier):
        valid = _with_same_sources(new, earlier)  # With their targets as they are now.
    elif len(unseen) < (_FEW_PAIRS if request.replays else 2):
        valid = _with_other_sources(earlier, new)
    else:
        valid = _NONE
    valid = _with_other_sources(valid, replayed)
    unseen = unseen.without(valid)
    if not valid and len(unseen) < 2:
        raise ValueError(
            f"The model of {base.path} has trained on all the pairs of {new.origin}, so none can "
            "measure it. Give other pairs as `valid`."
        )
    if not valid or len(unseen) >= _FEW_PAIRS:
        valid = split_off(unseen, request.preset, request.seed) + valid
    valid.reading = dict(new.reading)
    return valid


def earlier_validation(base: RunFolder, tuned: RunFolder) -> Corpus:
    """The base's validation pairs that neither model has trained on, as last edited."""
    earlier, valid = base.validation_pairs(), tuned.validation_pairs()
    earlier = earlier.without(tuned.training_pairs().all())
    return _with_same_sources(valid, earlier) or earlier


def _is_edition(new: Pairs, old: Corpus, is_text: bool) -> bool:
    """Whether the new pairs hold most of the old ones. Any two texts share many of their words."""
    old_pairs = set(old)
    return len(old_pairs.intersection(new)) > (0.9 if is_text else 0.5) * len(old_pairs)


def _with_same_sources(pairs: Pairs, others: Pairs) -> Corpus:
    """The filled pairs whose sources have a target among the others."""
    if not others:
        return _NONE
    has_tags = _has_tags(others)
    sources = {identity(source, has_tags) for source, target in others if target.strip()}
    return _corpus(pair for pair in pairs if identity(pair[0], has_tags) in sources).filled()


def _with_other_sources(pairs: Corpus, newer: Pairs) -> Corpus:
    """The pairs whose sources have no target in the primary corpus of `newer`."""
    answered = _with_same_sources(parts_of(newer)[0][0], pairs)
    return pairs.without(_with_same_sources(pairs, answered))


def _has_tags(pairs: Pairs) -> bool:
    return pairs.has_tags or any(map(is_tagged, next(chunks_of(pairs)).sources))


def _corpus(pairs: Iterable[tuple[str, str]]) -> Corpus:
    listed = list(pairs)
    return Corpus([source for source, _ in listed], [target for _, target in listed])
