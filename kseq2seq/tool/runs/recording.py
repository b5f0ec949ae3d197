"""The `Checkpoint` of one stage of `train`, which also records its settings and its curves."""

import threading
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kseq2seq import plots
from kseq2seq.common.version import __version__
from kseq2seq.common.writing import replacing, write_json
from kseq2seq.folder import RunFolder
from kseq2seq.tool.runs.planning import Plan
from kseq2seq.tool.runs.settings import MODEL_SETTINGS
from kseq2seq.training.checkpoint import Checkpoint
from kseq2seq.training.validation import MetricCallback

_SECONDS_BETWEEN_PLOTS = 30
_PLOTTING = threading.Lock()  # Matplotlib draws in only one thread at a time.


class StageCheckpoint(Checkpoint):
    """It trains in the run's own folder, or in that of a later stage.

    Args:
        folder: That folder.
        plan: The stage's plan.
        init_from: The model that the run fine-tunes, if any.
        has_own_valid: Whether the validation pairs are the user's, and not split off.
        text: The lines of `target_text`, if any.
        keep_inputs: For the first stage: writes what the run keeps besides the training pairs. It
            is called once the folder is known to be this run's.
    """

    def __init__(
        self,
        folder: RunFolder,
        plan: Plan,
        every_minutes: float,
        init_from: Path | None = None,
        has_own_valid: bool = True,
        text: Sequence[str] = (),
        keep_inputs: Callable[[], None] | None = None,
    ) -> None:
        fixed = MODEL_SETTINGS if init_from else ()  # Those are the saved model's, not the plan's.
        chosen = {name: value for name, value in asdict(plan.settings).items() if name not in fixed}
        super().__init__(folder.path, every_minutes=every_minutes, patience=plan.settings.patience)
        self._record = {
            "version": __version__,
            "preset": plan.preset,
            "init_from": init_from and str(init_from.resolve()),
            **chosen,
            "target_text": f"{len(text):,} lines" if text else None,
            "reading": plan.train.reading,
            "valid_reading": plan.valid.reading if has_own_valid else None,
        }
        self.files = folder.files_of_train() + ([] if has_own_valid else [folder.valid])
        self._keep_inputs, self._drawn_at = keep_inputs, time.monotonic()
        self.has_begun = threading.Event()  # It is set once the folder is known to be this run's.
        self._model_file, self._keeps_last = folder.first_model, plan.settings.keep_last

        # These join the run's identity. It may resume on another machine, so they hold neither
        # the precision nor a path.
        self.settings = {"preset": plan.preset, "fine-tuning": bool(init_from), **chosen}
        del self.settings["precision"]
        checksum = zlib.crc32("\n".join(text).encode(errors="replace"))
        self.settings["`target_text`"] = f"{len(text):,} lines ({checksum:x})" if text else "none"
        if chosen.get("vectors"):  # The identity keeps only a checksum of a longer text.
            self.settings["vectors"] = Path(chosen["vectors"]).name[:70]
        file = RunFolder(init_from).model if init_from and init_from.is_dir() else init_from
        if file and file.is_file():
            self.settings["the checksum of init_from"] = zlib.crc32(file.read_bytes())

    scoring: MetricCallback | None = None
    """The callback that scores the stage's outputs, unless only its loss is monitored."""

    def _replaces_best(self, epoch: int, scores: dict[str, float]) -> bool:
        """The last epoch is kept, unless an earlier one leads by more than luck would explain.

        The learning rate has decayed by then, so of two epochs that score alike the last is better.
        """
        if self._keeps_last or super()._replaces_best(epoch, scores):
            return True
        if epoch + 1 < self.params["epochs"] or not self.scoring or self.state.best is None:
            return False
        low, high = self.scoring.result.interval
        # The difference of two scores varies √2 times as much as either score does.
        return abs(self.state.best - self.scoring.result.score) <= 2**0.5 * (high - low) / 2

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        # Drawing takes as long as a short epoch does.
        is_last = epoch + 1 == self.params["epochs"] or self.model.stop_training
        is_due = is_last or time.monotonic() > self._drawn_at + _SECONDS_BETWEEN_PLOTS
        if is_due and self.state.history and self.model.replicas.is_chief:
            with _PLOTTING, replacing(self.folder.curves) as scratch:
                figure = plots.history(self.whole_history(), best_epoch=self.state.best_epoch)
                figure.savefig(scratch, dpi=100)
            self._drawn_at = time.monotonic()

    def _write_inputs(self) -> None:
        valid = self.folder.valid
        if valid in self.files and valid.exists() and self.folder.record().get("valid_reading"):
            raise ValueError(
                f"Training would replace {valid}, which it did not write. Pass it as `valid`, or "
                "name another folder."
            )
        if self._keep_inputs:
            super()._write_inputs()
            self._keep_inputs()
        write_json(self.folder.settings, self._record)
        self.has_begun.set()
