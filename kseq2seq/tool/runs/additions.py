"""What a training folder adds to its model: its pairs, its corrections and its rankers."""

import json
import warnings
import zipfile
from dataclasses import asdict, replace
from typing import TypeVar

from kseq2seq import upgrades
from kseq2seq.common.writing import replacing, write_private
from kseq2seq.folder import RunFolder
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.translator import Translator
from kseq2seq.translator.tuning import Listing, NgramRanking, Tuning

AnyTranslator = TypeVar("AnyTranslator", bound=Translator)


def opened_from(translator: AnyTranslator, folder: RunFolder) -> AnyTranslator:
    """`in_folder`, with a warning if the folder's run has not ended."""
    stages = upgrades.finished_stages(folder)
    if not all(stages.values()):
        which = "its first model" if stages["model-1"] else "its best epoch so far"
        warnings.warn(
            f"The run in {folder.path} is unfinished, so {which} answers. The same `train` command "
            "resumes it.",
            stacklevel=3,
        )
    return in_folder(translator, folder)


def in_folder(translator: AnyTranslator, folder: RunFolder) -> AnyTranslator:
    """The translator of the folder's model, with the folder's pairs, corrections and rankers."""
    return replace(
        translator,
        pairs=(folder.training_pairs(),),
        corrections=folder.corrections.absolute(),
        listing=read_listing(folder),
        ngrams=_read_ngrams(folder),
    )


def write_rankers(folder: RunFolder, translator: Translator) -> None:
    """Stores the translator's word list and n-grams, where only the folder's owner may read."""
    if translator.listing:
        write_listing(folder, translator.listing)
    folder.ngrams.unlink(missing_ok=True)
    if translator.ngrams:
        with replacing(folder.ngrams) as scratch:
            scratch.touch(0o600)
            translator.ngrams.write(scratch)


def _read_ngrams(folder: RunFolder) -> NgramRanking | None:
    """Whoever may not read the training pairs, and translates without them, lacks these too."""
    try:
        return NgramRanking.read(folder.ngrams)
    except (FileNotFoundError, PermissionError):
        return None
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise ValueError(
            f"{folder.ngrams} is damaged. Restore it, or delete it to do without it."
        ) from None


def read_listing(folder: RunFolder) -> Listing | None:
    """The folder's word list, if it has one."""
    if not folder.word_list.exists():
        return None
    stored = upgrades.word_list(folder)
    words = WordList(*(stored[name] for name in WordList._fields))
    return Listing(words, Tuning(**stored["tuning"]))


def write_listing(folder: RunFolder, listing: Listing) -> None:
    """The reverse of `read_listing`."""
    stored = listing.words._asdict() | {"tuning": asdict(listing.tuning)}
    write_private(folder.word_list, json.dumps(stored, ensure_ascii=False))
