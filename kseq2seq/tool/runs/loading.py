"""`load`: a model's file, or a training folder with all that it adds to its model."""

import json
import os
import re
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import kseq2seq.common.startup  # noqa: F401  # It imports Keras quietly, and checks the backend.

import keras

from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import write_private
from kseq2seq.ensemble import Ensemble
from kseq2seq.folder import RunFolder, first_config, read_json, stored_config
from kseq2seq.text.word_list import WordList
from kseq2seq.translator.parts import Listing, Tuning
from kseq2seq.translator.translator import Translator


def load(path: FilePath) -> Any:
    """Opens a `.keras` file, zipped or not, or the best model of a training folder.

    From a folder, the model also has the folder's `training_pairs`, corrections and word list. It
    answers those pairs and corrections as they are written.
    """
    folder = RunFolder(path)
    is_unzipped = Path(path, "config.json").is_file() and not folder.model.exists()
    file = folder.model if folder.path.is_dir() and not is_unzipped else folder.path
    stored_config(file)  # It explains a missing or damaged file.
    try:
        model = keras.saving.load_model(file)
    except TypeError as error:
        if not (missing := re.search(r"Could not locate class '(\w+)'", str(error))):
            raise
        raise ValueError(
            f"{file} uses the class {missing[1]}, which is not kseq2seq's. Open it from Python, "
            "after the code that defines the class and registers it with Keras."
        ) from None
    if file == folder.model and hasattr(model, "translator"):
        model.translator = in_folder(model.translator, folder)
        stages = folder.finished_stages()
        if not all(stages.values()):
            which = "its first model" if stages["model-1"] else "its best epoch so far"
            warnings.warn(
                f"The run in {path} is unfinished, so {which} answers. The same `train` command "
                "resumes it.",
                stacklevel=2,
            )
    return model


def translator_of(model: Any, options: dict[str, Any]) -> Translator:
    """That of a model or a path. With `memory=False`, it needs no right to read the pairs."""
    model = load(model) if isinstance(model, str | os.PathLike) else model
    translator = getattr(model, "translator", model)
    if options.get("memory") is False and translator.corrections:
        file = RunFolder(translator.corrections.parent).trained_on
        return (
            translator if os.access(file, os.R_OK) else replace(translator, pairs=Translator.pairs)
        )
    return translator


def models_of(model: Any) -> list[Any]:
    """Those of an `Ensemble`, or the model itself."""
    return list(model.ensembled) if isinstance(model, Ensemble) else [model]


def in_folder(translator: Translator, folder: RunFolder) -> Translator:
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
