"""The last stage of a run: the search's settings are chosen, and the model is scored and saved."""

import json
from pathlib import Path
from typing import Any

from kseq2seq import metrics
from kseq2seq.common.progress import Progress
from kseq2seq.common.storage import MODEL_FILE, WORD_LIST_FILE
from kseq2seq.common.writing import replacing
from kseq2seq.ensemble import Ensemble
from kseq2seq.model import Seq2Seq
from kseq2seq.runs.listing import weighted_list
from kseq2seq.runs.planning import Plan
from kseq2seq.runs.target_text import TargetText
from kseq2seq.text.patterns import canonical
from kseq2seq.translator import baselines

Model = Seq2Seq | Ensemble

_LENGTH_PENALTIES = (1.0, 1.1, 1.2, 1.35, 1.5)
_BEAM_FOR_A_LIST = 16


class Finisher:
    """Works on the validation pairs, with the model alone and without any memory."""

    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan, self._progress = plan, progress
        self._sources, self._references = plan.valid.references()
        self._scorers = baselines.metrics_for(plan.settings.tokenize, plan.tokenizers[1])
        self._scorer = self._scorers[plan.metric]
        self._sign = -1 if "error" in plan.metric else 1

    def finished(
        self, models: list[Seq2Seq], first: Seq2Seq, text: TargetText | None
    ) -> tuple[Model, list[str]]:
        """The models as one, with its search settings and its scores; and its outputs.

        If there is a `text`, the result is compared with the `first` model, which had none.
        """
        model = models[0] if len(models) == 1 else Ensemble(models)
        alone = self._tuned(first, None) if text else None
        outputs = self._tuned(model, text)
        scores: dict[str, Any] = {}
        if alone:
            with_text, references = baselines.counted(outputs, self._plan.valid)
            without, _ = baselines.counted(alone, self._plan.valid)
            found = metrics.paired_bootstrap(with_text, without, references, metric=self._scorer)
            scores = {"with text": found.first, "without text": found.second}
            largest_likely_gain = max(self._sign * end for end in found.interval)
            if largest_likely_gain < 0:
                model, models, outputs = first, [first], self._tuned(first, None)
        rivals = baselines.judge(
            outputs, self._plan.valid, first, self._scorers, self._plan.metric
        ).baselines
        model.observed.scores = scores | {
            "metric": self._plan.metric,
            "pairs": len(self._plan.valid.filled()),
            "models": len(models),
            "word list": bool(model.observed.word_list),
            "model": self._score(outputs),
            **{rival: own[self._plan.metric] if own else None for rival, own in rivals.items()},
        }
        return model, outputs

    def _tuned(self, model: Model, text: TargetText | None) -> list[str]:
        """Gives the model its search settings, and returns the outputs that it then has."""
        self._progress.status = "Choosing the search's settings"
        observed, is_tuned = model.observed, self._plan.settings.tune_search
        observed.word_list, observed.search_defaults = None, {}
        if model._graphs.rankers:
            # A sentence has many more good wordings than a word has, and so more are ranked.
            observed.search_defaults = {"beam_size": 8 if self._plan.has_words else 16}
        if self._plan.has_words and text:
            observed.search_defaults = {"beam_size": _BEAM_FOR_A_LIST, "length_penalty": 0.0}
            observed.word_list = weighted_list(text.entries, self._candidates(model), text.may_ship)
        elif is_tuned and not self._plan.has_words:
            return self._with_best_length_penalty(model)
        return self._translate(model)

    def _with_best_length_penalty(self, model: Model) -> list[str]:
        """A higher penalty favours longer outputs. It rises while they are short, and that pays."""
        wanted = sum(sum(map(len, targets)) / len(targets) for targets in self._references)
        best, best_score = list[str](), 0.0
        for penalty in _LENGTH_PENALTIES:
            outputs = self._translate(model, length_penalty=penalty)
            score = self._sign * self._score(outputs)
            if best and score <= best_score:
                break
            best, best_score = outputs, score
            model.observed.search_defaults["length_penalty"] = penalty
            if sum(map(len, outputs)) >= wanted:
                break
        return best

    def _candidates(self, model: Model) -> list[list[tuple[str, float, bool]]]:
        """The best outputs of each source. Those that it has trained on would flatter the model."""
        are_known = model.has_trained_on(self._sources)
        rows = [row for row, is_known in enumerate(are_known) if not is_known or all(are_known)]
        found = model.search(
            [self._sources[row] for row in rows], n_best=_BEAM_FOR_A_LIST, verbose=False
        )
        right = [{canonical(text).lower() for text in self._references[row]} for row in rows]
        return [
            [(each.text, each.score, each.text.lower() in targets) for each in hypotheses]
            for hypotheses, targets in zip(found, right, strict=True)
        ]

    def _translate(self, model: Model, **options: Any) -> list[str]:
        return model.translate(self._sources, verbose=False, **options)

    def _score(self, outputs: list[str]) -> float:
        return self._scorer(*baselines.counted(outputs, self._plan.valid)).score


def publish(model: Model, out: Path) -> None:
    """Writes the word list, and then the model, whose scores mark the run as finished."""
    if word_list := model.observed.word_list:
        with replacing(out / WORD_LIST_FILE) as scratch:
            scratch.touch(0o600)
            scratch.write_text(json.dumps(word_list._asdict(), ensure_ascii=False), "utf-8")
    model.save(out / MODEL_FILE)
