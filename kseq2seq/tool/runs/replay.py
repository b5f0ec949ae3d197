"""Fine-tuning from a training folder goes over that folder's pairs again, or it would forget them.

The folder's corrections outrank its pairs, and the new pairs outrank both.
"""

import shutil

from kseq2seq.folder import RunFolder
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.corrections import add_corrections, identity, read_corrections
from kseq2seq.pairs.stream import Pairs, chunks_of, parts_of

_FEW_PAIRS = 500
"""A tenth of fewer pairs than this would measure next to nothing."""


def pairs_to_replay(base: RunFolder, new: Pairs) -> Corpus:
    """The corrections and the pairs of the folder, but for the sources that the new pairs have."""
    earlier, corrected = base.training_pairs().last.distinct(), _corrected(base, new)
    return _outranked(corrected + _outranked(earlier, corrected), new)


def earlier_validation(base: RunFolder, new: Pairs) -> Corpus:
    """The folder's validation pairs, but for those that the fine-tuned model trains on."""
    return _outranked(_outranked(base.validation_pairs(), _corrected(base, new)), new)


def are_too_few_to_split(new: Pairs) -> bool:
    """Whether the new pairs are all trained on, and the earlier validation pairs serve again."""
    return len(parts_of(new)[0][0]) < _FEW_PAIRS


def carry_corrections(base: RunFolder, out: RunFolder, new: Pairs) -> None:
    """Copies the folder's corrections. A new pair with the same source takes the place of one."""
    if not base.corrections.is_file() or out.corrections.exists():
        return
    has_tags = _has_tags(new)
    corrected = read_corrections(base.corrections, has_tags)
    shutil.copy(base.corrections, out.corrections)
    filled = (pair for chunk in chunks_of(parts_of(new)[0][0]) for pair in chunk.filled())
    if newer := [pair for pair in filled if identity(pair[0], has_tags) in corrected]:
        add_corrections(out.corrections, newer, has_tags)


def _corrected(base: RunFolder, new: Pairs) -> Corpus:
    corrections = read_corrections(base.corrections, _has_tags(new))
    sources = [source for source, targets in corrections.items() for _ in targets]
    return Corpus(sources, [target for targets in corrections.values() for target in targets])


def _outranked(pairs: Corpus, newer: Pairs) -> Corpus:
    """The pairs whose sources have no target in the primary corpus of `newer`."""
    has_tags = any("\t" in source for source in pairs.sources[:100])
    sources = [identity(source, has_tags) for source in pairs.sources]
    left = set(sources)
    for chunk in chunks_of(parts_of(newer)[0][0]):
        left -= {identity(source, has_tags) for source in chunk.filled().sources}
    return pairs.select(index for index, source in enumerate(sources) if source in left)


def _has_tags(pairs: Pairs) -> bool:
    return pairs.has_tags or any("\t" in source for source in next(chunks_of(pairs)).sources)
