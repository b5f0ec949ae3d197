"""`kseq2seq correct`: adds pairs to a training folder's corrections."""

from pathlib import Path

from kseq2seq.common.storage import MODEL_FILE, load
from kseq2seq.data.tags import TaggedTokenizer, check_tags, text_of
from kseq2seq.documents import corrections
from kseq2seq.documents.corpus import Corpus
from kseq2seq.documents.direction import seem_swapped


def add_corrections(folder: Path, pairs: Corpus) -> Path:
    """Checks that the pairs suit the folder's model, adds them, and returns the file."""
    if not (folder / MODEL_FILE).is_file():
        raise ValueError(
            f"{folder} is not a training folder. Corrections are kept beside a model, so name the "
            f"folder that holds {MODEL_FILE}."
        )
    model = load(folder)
    tokenizer = model.source_tokenizer
    check_tags(tokenizer, pairs)
    has_tags = isinstance(tokenizer, TaggedTokenizer)
    for line, (source, target) in zip(pairs.lines, pairs, strict=True):
        if not ((text_of(source) if has_tags else source).strip() and target.strip()):
            raise ValueError(
                f"{pairs.origin}, line {line:,}: a side is blank. Fill it, or delete the line."
            )
    if seem_swapped(pairs, model.training_pairs):
        source, target = pairs[0]
        raise ValueError(
            f"The pairs of {pairs.origin}, such as {source!r:.40} → {target!r:.40}, run the other "
            "way than the training pairs. Add or drop --swap. If they are meant so, write them "
            f"into {folder / corrections.CORRECTIONS_FILE} yourself."
        )
    return corrections.add_corrections(folder, pairs, has_tags)
