"""The folder of a `train` run, and what it records."""

import json
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kseq2seq import plots
from kseq2seq.common.storage import MODEL_FILE, WORD_LIST_FILE
from kseq2seq.common.version import __version__
from kseq2seq.common.writing import replacing
from kseq2seq.documents.corpus import Corpus, from_json_lines, write_json_lines
from kseq2seq.runs.planning import Plan
from kseq2seq.runs.settings import MODEL_SETTINGS
from kseq2seq.training.checkpoint import Checkpoint

SETTINGS_FILE, VALID_FILE, CURVES_FILE = "settings.json", "valid.jsonl", "curves.png"
GIVEN_VALID_FILE, REPLAYED_FILE = "valid_given.jsonl", "replayed.jsonl"
STAGES = Path("stages")
FIRST_MODEL = STAGES / "model-1" / MODEL_FILE


class TrainingFolder(Checkpoint):
    """A checkpoint that also writes the settings, the validation pairs and the learning curves.

    Args:
        directory: The folder.
        plan: The run's plan.
        init_from: The model that the run fine-tunes, if any.
        has_own_valid: Whether the validation pairs are the user's, and not split off.
        text: The lines of `target_text`, if any.
        kept: Pairs that the folder keeps a copy of, by the name of their file.
    """

    def __init__(
        self,
        directory: Path,
        plan: Plan,
        init_from: Path | None,
        has_own_valid: bool,
        every_minutes: float,
        text: Sequence[str] = (),
        kept: Mapping[str, Corpus] | None = None,
    ) -> None:
        fixed = MODEL_SETTINGS if init_from else ()  # Those are the saved model's, not the plan's.
        chosen = {name: value for name, value in asdict(plan.settings).items() if name not in fixed}
        super().__init__(directory, every_minutes=every_minutes, patience=plan.settings.patience)
        self._record = {
            "version": __version__,
            "preset": plan.preset,
            "init_from": init_from and str(init_from.resolve()),
            **chosen,
            "target_text": f"{len(text):,} lines" if text else None,
            "reading": plan.train.reading,
            "valid_reading": plan.valid.reading if has_own_valid else None,
        }
        self._kept = kept or {}
        self.files += [SETTINGS_FILE, CURVES_FILE, *self._kept]
        if text or plan.settings.models > 1:
            self.files += [STAGES.name, WORD_LIST_FILE]
        self._model_file, self._keeps_last = first_model_in(directory), plan.settings.keep_last

        # These join the run's identity. It may resume on another machine, so they hold neither
        # the precision nor a path.
        self.settings = {"preset": plan.preset, "fine-tuning": bool(init_from), **chosen}
        del self.settings["precision"]
        checksum = zlib.crc32("\n".join(text).encode(errors="replace"))
        self.settings["`target_text`"] = f"{len(text):,} lines ({checksum:x})" if text else "none"
        if chosen.get("vectors"):  # The identity keeps only a checksum of a longer text.
            self.settings["vectors"] = Path(chosen["vectors"]).name[:70]
        file = init_from / MODEL_FILE if init_from and init_from.is_dir() else init_from
        if file and file.is_file():
            self.settings["the checksum of init_from"] = zlib.crc32(file.read_bytes())

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        if not self.model.replicas.is_chief:
            return
        self._check_valid_is_ours()
        for name, pairs in self._kept.items():
            write_json_lines(self.directory / name, pairs)
        with replacing(self.directory / SETTINGS_FILE) as scratch:
            text = json.dumps(self._record, indent=2, ensure_ascii=False) + "\n"
            scratch.write_text(text, encoding="utf-8", errors="backslashreplace")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.state.history and self.model.replicas.is_chief:
            figure = plots.history(self.whole_history(), best_epoch=self.state.best_epoch)
            with replacing(self.directory / CURVES_FILE) as scratch:
                figure.savefig(scratch, dpi=100)

    def _check_valid_is_ours(self) -> None:
        was_given_its_own = read_record(self.directory).get("valid_reading")
        if (
            VALID_FILE in self._kept
            and was_given_its_own
            and (self.directory / VALID_FILE).exists()
        ):
            raise ValueError(
                f"Training would replace {self.directory / VALID_FILE}, which it did not write. "
                "Pass it as `valid`, or name another folder."
            )


def validation_pairs(folder: Path) -> Corpus:
    """Those of a finished or stopped run. A folder of format 3 or older kept only a split's."""
    file = folder / (GIVEN_VALID_FILE if read_record(folder).get("valid_reading") else VALID_FILE)
    return from_json_lines(file) if file.exists() else Corpus([], [])


def first_model_in(folder: Path) -> Path:
    """The file of the first stage's model. If the run has gone on, that has been set aside."""
    return folder / (FIRST_MODEL if (folder / FIRST_MODEL).exists() else MODEL_FILE)


def read_record(folder: Path) -> dict[str, Any]:
    """The folder's `settings.json`. Empty if it is missing or not ours."""
    with suppress(OSError, ValueError):
        record = json.loads((folder / SETTINGS_FILE).read_text("utf-8"))
        if isinstance(record, dict) and "preset" in record:
            return record
    return {}
