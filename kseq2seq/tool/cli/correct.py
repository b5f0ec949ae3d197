"""`kseq2seq correct`, which needs no TensorFlow."""

import warnings
from argparse import Namespace

from kseq2seq.folder import RunFolder, first_config
from kseq2seq.pairs.corpus import check_tags
from kseq2seq.pairs.corrections import add_corrections
from kseq2seq.text.tags import text_of
from kseq2seq.tool.cli.reading import read_pairs
from kseq2seq.tool.documents.direction import seem_swapped


def correct(args: Namespace) -> None:
    """Checks that the pairs suit the folder's model, and adds them."""
    pairs, folder = read_pairs(args.pairs, args, has_only_entries=True), RunFolder(args.folder)
    if not folder.model.is_file():
        raise ValueError(
            f"{folder.path} is not a training folder. Corrections are kept beside a model, so name "
            "the folder that holds model.keras."
        )
    has_tags = "tags" in first_config(folder.model)["source_tokenizer"]["config"]
    for note in pairs.notes:
        warnings.warn(note, stacklevel=2)
    if not pairs:
        print(f"Added nothing to {folder.corrections}, since no row is approved yet.")
        return
    check_tags(pairs, has_tags)
    for line, (source, target) in zip(pairs.lines, pairs, strict=True):
        if not (text_of(source, has_tags).strip() and target.strip()):
            raise ValueError(
                f"{pairs.origin}, line {line:,}: a side is blank. Fill it, or delete the line."
            )
    first = f"{pairs.sources[0]!r:.70} → {pairs.targets[0]!r:.70}"
    if seem_swapped(pairs, folder.training_pairs().last):
        raise ValueError(
            f"The pairs of {pairs.origin}, such as {first}, run the other way than the training "
            f"pairs. Add or drop --swap. If they are meant so, edit {folder.corrections}."
        )
    add_corrections(folder.corrections, pairs, has_tags)
    print(f"Added {len(pairs):,} to {folder.corrections}, beginning with {first}.")
