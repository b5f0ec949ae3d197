"""What a training folder adds to its model: its pairs, its corrections and its word list."""

import json
import warnings
from dataclasses import asdict, replace
from typing import TypeVar

from kseq2seq.common.writing import write_private
from kseq2seq.folder import RunFolder, first_config, read_json
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.translator import Translator
from kseq2seq.translator.tuning import Listing, Tuning

AnyTranslator = TypeVar("AnyTranslator", bound=Translator)


def opened_from(translator: AnyTranslator, folder: RunFolder) -> AnyTranslator:
    """`in_folder`, with a warning if the folder's run has not ended."""
    stages = folder.finished_stages()
    if not all(stages.values()):
        which = "its first model" if stages["model-1"] else "its best epoch so far"
        warnings.warn(
            f"The run in {folder.path} is unfinished, so {which} answers. The same `train` command "
            "resumes it.",
            stacklevel=3,
        )
    return in_folder(translator, folder)


def in_folder(translator: AnyTranslator, folder: RunFolder) -> AnyTranslator:
    """The translator of the folder's model, with the folder's pairs, corrections and word list."""
    return replace(
        translator,
        pairs=(folder.training_pairs(),),
        corrections=folder.corrections.absolute(),
        listing=read_listing(folder),
    )


def read_listing(folder: RunFolder) -> Listing | None:
    """The folder's word list, if it has one."""
    if not folder.word_list.exists():
        return None
    stored = read_json(folder.word_list)
    listing = Listing(WordList(*(stored[name] for name in WordList._fields)))
    if "tuning" in stored:
        return replace(listing, tuning=Tuning(**stored["tuning"]))
    scores = first_config(folder.model)["observed"].get("scores")  # As format 3 kept them.
    return replace(listing, tuning=replace(listing.tuning, scores=scores))


def write_listing(folder: RunFolder, listing: Listing) -> None:
    """The reverse of `read_listing`."""
    stored = listing.words._asdict() | {"tuning": asdict(listing.tuning)}
    write_private(folder.word_list, json.dumps(stored, ensure_ascii=False))
