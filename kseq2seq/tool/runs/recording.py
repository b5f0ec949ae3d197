"""The `Checkpoint` of one stage of `train`, which chooses the kept epoch and draws the curves."""

import threading
import time
from contextlib import nullcontext
from typing import Any

from kseq2seq.common.writing import replacing
from kseq2seq.folder import RunFolder
from kseq2seq.tool.runs.planning import Plan
from kseq2seq.training.checkpoint import Checkpoint
from kseq2seq.training.validation import MetricCallback

_SECONDS_BETWEEN_PLOTS = 30
_PLOTTING = threading.Lock()  # Matplotlib draws in only one thread at a time.


class StageCheckpoint(Checkpoint):
    """Saves one model's training, in the run's own folder or in the folder of a later stage.

    Attributes:
        scoring: The callback that scores the outputs, unless only the loss is monitored.
    """

    def __init__(self, folder: RunFolder, plan: Plan, every_minutes: float) -> None:
        chosen = plan.settings
        settings = {"metric": chosen.metric, "keep_last": chosen.keep_last}
        super().__init__(
            folder.path, every_minutes=every_minutes, patience=chosen.patience, settings=settings
        )
        self.scoring = None
        if chosen.metric != "loss":
            self.scoring = MetricCallback(plan.valid, plan.scorers[chosen.metric])
        self._model_file, self._drawn_at = folder.first_model, time.monotonic()
        self.locked = nullcontext  # `train` has locked the whole run's folder.

    def on_train_begin(self, logs: Any = None) -> None:
        """Writes no training pairs, since they were written with the plan."""

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        super().on_epoch_end(epoch, logs)
        # Drawing takes as long as a short epoch does.
        is_last = epoch + 1 == self.params["epochs"] or self.model.stop_training
        is_due = is_last or time.monotonic() > self._drawn_at + _SECONDS_BETWEEN_PLOTS
        if is_due and self.state.history and self.model.replicas.is_chief:
            from kseq2seq import plots  # Matplotlib's import would delay the first step.

            with _PLOTTING, replacing(self.folder.curves) as scratch:
                figure = plots.history(self.whole_history(), best_epoch=self.state.best_epoch)
                figure.savefig(scratch, dpi=100)
            self._drawn_at = time.monotonic()

    def _replaces_best(self, epoch: int, scores: dict[str, float]) -> bool:
        """The last epoch is kept, unless an earlier one leads by more than luck would explain.

        The learning rate has decayed by then, so of two epochs that score alike the last is better.
        """
        if self.settings["keep_last"] or super()._replaces_best(epoch, scores):
            return True
        if epoch + 1 < self.params["epochs"] or not self.scoring or self.state.best is None:
            return False
        low, high = self.scoring.result.interval
        # The difference of two scores varies √2 times as much as either score does.
        return abs(self.state.best - self.scoring.result.score) <= 2**0.5 * (high - low) / 2
