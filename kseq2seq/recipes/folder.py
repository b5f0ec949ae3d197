"""The folder of a `train` run: what it records, and what a stopped run takes back from it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from kseq2seq import plots
from kseq2seq.callbacks.checkpoint import Checkpoint
from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import replacing
from kseq2seq.data.corpus import Corpus
from kseq2seq.training.run_state import stopped_run

SETTINGS_FILE, VALID_FILE, CURVES_FILE = "settings.json", "valid.jsonl", "curves.png"


class TrainingFolder(Checkpoint):
    """A checkpoint that also writes the settings, the validation pairs and the learning curves.

    Args:
        directory: The folder.
        record: What `settings.json` gets.
        split_off: The validation pairs, if they come from no file of the user's.
    """

    def __init__(
        self, directory: FilePath, record: dict[str, Any], split_off: Corpus | None, **options: Any
    ) -> None:
        super().__init__(directory, **options)
        self._record, self._split_off = record, split_off
        self.files += [SETTINGS_FILE, CURVES_FILE] + [VALID_FILE] * (split_off is not None)

    def on_train_begin(self, logs: Any = None) -> None:
        super().on_train_begin(logs)
        if not self.model.replicas.is_chief:
            return
        if self._split_off is not None:
            self._write_validation_pairs(self._split_off)
        with replacing(self.directory / SETTINGS_FILE) as scratch:
            text = json.dumps(self._record, indent=2, ensure_ascii=False) + "\n"
            scratch.write_text(text, encoding="utf-8", errors="backslashreplace")

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        if self.state.history and self.model.replicas.is_chief:
            figure = plots.history(self.whole_history(), best_epoch=self.state.best_epoch)
            with replacing(self.directory / CURVES_FILE) as scratch:
                figure.savefig(scratch, dpi=100)

    def _write_validation_pairs(self, pairs: Corpus) -> None:
        was_given_its_own = read_record(self.directory).get("valid_reading")
        if was_given_its_own and (self.directory / VALID_FILE).exists():
            raise ValueError(
                f"Training would replace {self.directory / VALID_FILE}, which it did not write. "
                "Pass it as `valid`, or name another folder."
            )
        self._write_pairs(VALID_FILE, pairs)


def stored_settings(folder: Path) -> dict[str, Any]:
    """The settings of the run in the folder, from its checkpoint. Empty if no run has begun."""
    state, _ = stopped_run(folder)
    return state.settings if state and "preset" in state.settings else {}


def read_record(folder: Path) -> dict[str, Any]:
    """The folder's `settings.json`. Empty if it is missing or not ours."""
    with suppress(OSError, ValueError):
        record = json.loads((folder / SETTINGS_FILE).read_text("utf-8"))
        if isinstance(record, dict) and "preset" in record:
            return record
    return {}
