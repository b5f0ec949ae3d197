"""Fine-tuning from a training folder goes over that folder's pairs again, or it would forget them.

The folder's corrections outrank its pairs, and the new pairs outrank both.
"""

import shutil
from pathlib import Path

from kseq2seq.common.storage import PAIRS_FILE
from kseq2seq.documents.corpus import Corpus, from_json_lines
from kseq2seq.documents.corrections import (
    CORRECTIONS_FILE,
    add_corrections,
    identity,
    read_corrections,
)
from kseq2seq.documents.stream import Pairs, chunks_of, parts_of
from kseq2seq.runs.folder import validation_pairs

_FEW_PAIRS = 500
"""A tenth of fewer pairs than this would measure next to nothing."""


def pairs_to_replay(base: Path, new: Pairs) -> Corpus:
    """The corrections and the pairs of the folder, but for the sources that the new pairs have."""
    file = base / PAIRS_FILE  # A folder of format 1 or 2 has none.
    earlier = from_json_lines(file) if file.exists() else Corpus([], [])
    corrected = _corrected(base, new)
    return _outranked(corrected + _outranked(earlier, corrected), new)


def earlier_validation(base: Path, new: Pairs) -> Corpus:
    """The folder's validation pairs, but for those that the fine-tuned model trains on."""
    return _outranked(_outranked(validation_pairs(base), _corrected(base, new)), new)


def are_too_few_to_split(new: Pairs) -> bool:
    """Whether the new pairs are all trained on, and the earlier validation pairs serve again."""
    return len(parts_of(new)[0][0]) < _FEW_PAIRS


def carry_corrections(base: Path, out: Path, new: Pairs) -> None:
    """Copies the folder's corrections. A new pair with the same source takes the place of one."""
    if not (base / CORRECTIONS_FILE).is_file() or (out / CORRECTIONS_FILE).exists():
        return
    has_tags = _has_tags(new)
    corrected = read_corrections(base, has_tags)
    shutil.copy(base / CORRECTIONS_FILE, out)
    filled = (pair for chunk in chunks_of(parts_of(new)[0][0]) for pair in chunk.filled())
    if newer := [pair for pair in filled if identity(pair[0], has_tags) in corrected]:
        add_corrections(out, newer, has_tags)


def _corrected(base: Path, new: Pairs) -> Corpus:
    corrections = read_corrections(base, _has_tags(new))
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
