"""A training folder: the name of each of its files, and how it is read. No TensorFlow is needed."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import locked, make_folder
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.pairs.training_pairs import TrainingPairs, read_kept_pairs


class RunFolder:
    """The folder of a `Checkpoint` or of `train`. Each of its files is an attribute."""

    def __init__(self, path: FilePath) -> None:
        self.path = path = Path(path)

        # Any `Checkpoint` writes these.
        self.checkpoint = path / "checkpoint.npz"
        self.model = path / "model.keras"
        self.history = path / "history.csv"
        self.trained_on = path / "trained_on.jsonl"
        self.trained_on_earlier = path / "trained_on_earlier.jsonl"

        # `train` adds these.
        self.settings = path / "settings.json"
        self.curves = path / "curves.png"
        self.vocabularies = path / "vocabularies.json"  # The first model, without its weights.
        self.valid = path / "valid.jsonl"
        self.given_valid = path / "valid_given.jsonl"
        self.replayed = path / "replayed.jsonl"
        self.overruled = path / "overruled.jsonl"  # Rows of the file that a correction replaces.
        self.stage_record = path / "stages.json"
        self.stages = path / "stages"
        self.back_translated = self.stages / "back_translated.jsonl"
        self.word_list = path / "word_list.json"
        self.ngrams = path / "ngrams.npz"
        self.onnx_cache = path / "onnx_cache"  # Any command may make it again.

        # The user writes this one, with `correct` or by hand.
        self.corrections = path / "corrections.tsv"

    def files_of_train(self) -> list[Path]:
        """What any run of `train` may write here."""
        others = self.path, self.checkpoint, self.valid, self.corrections, self.back_translated
        return [file for file in vars(self).values() if file not in others]

    def check_nothing_is_replaced(self, files: list[Path]) -> None:
        """Unless the folder holds a run, whatever it holds is the user's."""
        if self.checkpoint.exists():
            return
        if self.model.exists():
            raise ValueError(
                f"{self.path} holds a model but no checkpoint, and training would replace it. "
                "Name another folder; --init-from starts from this model's weights."
            )
        if found := [file.name for file in files if file.exists()]:
            raise ValueError(
                f"{self.path} is not a training folder, and training would replace its "
                f"{' and '.join(found)}. Name another folder."
            )

    def stage(self, name: str) -> "RunFolder":
        """The folder in which a later stage trains its model."""
        return RunFolder(self.stages / name)

    @property
    def first_model(self) -> Path:
        """The first stage's model. It has been set aside if the run has gone on."""
        aside = self.stage("model-1").model
        return aside if aside.exists() else self.model

    def training_pairs(self) -> TrainingPairs:
        """The pairs that the model has trained on, which are read when they are first needed."""
        return TrainingPairs(self.trained_on.absolute(), self.trained_on_earlier.absolute())

    def validation_pairs(self) -> Corpus:
        """The pairs that the run has validated on, if the folder has kept them."""
        return read_kept_pairs(
            self.given_valid if self.record().get("valid_reading") else self.valid
        )

    def record(self) -> dict[str, Any]:
        """The run's settings. Empty if the file is missing or not ours."""
        with suppress(OSError, ValueError):
            record = read_json(self.settings)
            if isinstance(record, dict) and "preset" in record:
                return record
        return {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder, and keeps other runs out of it. The lock ends with the process."""
        make_folder(self.path)
        remedy = "Wait for it, or name another folder."
        refusal = f"Another process is training in {self.path}. {remedy}"
        with locked(self.path / ".training.lock", refusal):
            yield


def read_json(file: Path) -> Any:
    """The value in one of the folder's files."""
    try:
        return json.loads(file.read_bytes())
    except ValueError:
        raise ValueError(f"{file} is damaged. Restore it, or delete it to do without it.") from None


def stored_config(file: Path) -> Any:
    """The configuration in a `.keras` file, zipped or not. A missing or damaged one is refused."""
    if not file.exists():
        raise ValueError(f"There is no model at {file}. Name a .keras file or a training folder.")
    try:
        if file.is_dir():
            text = (file / "config.json").read_bytes()
        else:
            with zipfile.ZipFile(file) as archive:
                if damaged := archive.testzip():
                    raise zipfile.BadZipFile(f"{damaged} fails its checksum")
                text = archive.read("config.json")
    except (zipfile.BadZipFile, KeyError) as error:
        raise ValueError(
            f"{file} is truncated, damaged or not a .keras model ({error}). Copy it again."
        ) from None
    if b'"kseq2seq' not in text:
        raise ValueError(f"{file} is a Keras model, but not one of kseq2seq's.")
    return json.loads(text)


def first_config(file: Path) -> dict[str, Any]:
    """The settings of the file's model, or of the first of its models."""
    config = stored_config(file)["config"]
    return {"observed": {}} | (config["models"][0]["config"] if "models" in config else config)
