"""The last stage of a run: the search's settings are chosen, and the model is scored."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kseq2seq import metrics
from kseq2seq.base import TextModel
from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.common.progress import Progress
from kseq2seq.ensemble import Ensemble
from kseq2seq.model import Seq2Seq
from kseq2seq.pairs.corpus import Corpus
from kseq2seq.text.patterns import canonical
from kseq2seq.tool.runs import narration
from kseq2seq.tool.runs.listing import ScoredOutputs, weighted_list
from kseq2seq.tool.runs.planning import Plan
from kseq2seq.tool.runs.target_text import TargetText
from kseq2seq.tool.runs.weighing import calibration_weights, ranker_weights
from kseq2seq.translator import baselines, calibration
from kseq2seq.translator.ngrams import JointNgrams, alignable
from kseq2seq.translator.translator import Translator
from kseq2seq.translator.tuning import Listing, NgramRanking, Tuning

_LENGTH_PENALTIES = (1.0, 1.1, 1.2, 1.35, 1.5)


class Tuned(NamedTuple):
    """A translator with its search settings and its scores, and its validation outputs."""

    translator: Translator
    outputs: list[str]


class Finisher:
    """Works on the validation pairs, with the model alone and without any memory."""

    def __init__(self, plan: Plan, progress: Progress) -> None:
        self._plan, self._progress = plan, progress
        self._sources, self._references = plan.valid.references()
        self._scorer = plan.scorers[plan.metric]
        self._word_errors = plan.scorers["sequence_error_rate"]
        self._sign = -1 if "error" in plan.metric else 1

    def finished(
        self, models: list[Seq2Seq], first: Seq2Seq, text: TargetText | None, kept: Listing | None
    ) -> tuple[TextModel, list[str]]:
        """The models as one, with its search settings and its scores; and its outputs.

        If there is a `text`, the result is compared with the `first` model, which had none.
        Otherwise a fine-tuned model has the word list that it has `kept`.
        """
        self._progress.status = "Choosing the search's settings"
        model: TextModel = models[0] if len(models) == 1 else Ensemble(models)
        model.translator = replace(model.translator, own_tuning=first.translator.own_tuning)
        rivals = self._baselines(first.translator)
        best = plain = self._tuned(model.translator, rivals)
        if self._plan.has_words and (text or kept):
            best = self._with_list(plain.translator, text, kept, rivals)
        if text:
            alone = plain if model is first else self._tuned(first.translator, rivals)
            found = self._compared(best.outputs, alone.outputs)
            is_worse = max(self._sign * end for end in found.interval) < 0
            narration.say_gain(self._progress, self._plan, found, is_worse)
            model, best = (first, alone) if is_worse else (model, best)
        if self._plan.settings.ngrams is not False:
            best = self._with_ngrams(best, first.translator.pairs[0].last, rivals)
        model.translator = best.translator  # type: ignore[assignment]
        return model, best.outputs

    def _baselines(self, translator: Translator) -> dict[str, Any]:
        """What stands beside a score. Only the first model knows just the user's own pairs."""
        rivals = baselines.rival_outputs(self._plan.valid, translator)
        scores = {name: self._score(outputs) for name, outputs in rivals.items()}
        return {"metric": self._plan.metric, "pairs": len(self._plan.valid.filled()), **scores}

    def _tuned(self, translator: Translator, rivals: dict[str, Any]) -> Tuned:
        chosen = dict(translator.own_tuning.search_defaults)
        if translator.card.backward_models:
            # A sentence has many more good wordings than a word has, and so more are ranked.
            chosen["beam_size"] = 8 if self._plan.has_words else 16
        outputs = None
        if self._plan.settings.tune_search and not self._plan.has_words:
            chosen["length_penalty"], outputs = self._best_length_penalty(translator, chosen)
        tuning = replace(translator.own_tuning.for_other_weights(), search_defaults=chosen)
        tuning, outputs = self._measured(replace(translator, own_tuning=tuning), rivals, outputs)
        return Tuned(replace(translator, own_tuning=tuning), outputs)

    def _measured(
        self, translator: Translator, rivals: dict[str, Any], outputs: list[str] | None = None
    ) -> tuple[Tuning, list[str]]:
        """Its tuning, with its scores and for words its calibration; and its outputs."""
        weights = None
        if self._plan.has_words:
            found = translator.search(self._sources, n_best=2, verbose=False)
            outputs, weights = (
                [best.text for best, *_ in found],
                self._calibration(translator, found),
            )
        outputs = outputs or translator.translate(self._sources, verbose=False)
        result = self._scorer(*baselines.counted(outputs, self._plan.valid))
        scores = rivals | {"model": result.score, "interval": [*result.interval]}
        return replace(translator.tuning, scores=scores, calibration=weights), outputs

    def _calibration(self, translator: Translator, found: list[list[Hypothesis]]) -> list[float]:
        """From the sources that are one segment, and that the model has not trained on."""
        penalty, features, rows = translator.options({}).length_penalty, [], []
        for row in self._new_rows(translator):
            if len(found[row][0].segments) == 1 and found[row][0].tokens:
                scores, lengths = [x.score for x in found[row]], [len(x.tokens) for x in found[row]]
                features.append(calibration.features(scores, lengths, penalty))
                rows.append(row)
        first, second = (self._are_right([x[rank].text for x in found])[rows] for rank in (0, -1))
        return calibration_weights(np.reshape(features, [-1, 4]), first, second)

    def _best_length_penalty(
        self, translator: Translator, chosen: dict[str, float]
    ) -> tuple[float, list[str]]:
        """A higher penalty favours longer outputs. It is raised as long as they are short.

        It also lets outputs win that repeat themselves, so its lead must be more than luck.
        """
        wanted = sum(sum(map(len, targets)) / len(targets) for targets in self._references)
        tried = []
        for penalty in _LENGTH_PENALTIES:
            options: dict[str, Any] = chosen | {"length_penalty": penalty}
            outputs = translator.translate(self._sources, verbose=False, **options)
            tried.append((penalty, outputs))
            if sum(map(len, outputs)) >= wanted:
                break
        usual, best = tried[0], max(tried, key=lambda each: self._sign * self._score(each[1]))
        lead = self._compared(best[1], usual[1])
        return best if min(self._sign * end for end in lead.interval) > 0 else usual

    def _with_list(
        self, plain: Translator, text: TargetText | None, kept: Any, rivals: dict[str, Any]
    ) -> Tuned:
        words = (
            weighted_list(text.entries, self._scored_outputs(plain), text.may_ship)
            if text
            else None
        )
        listing = Listing(words or kept.words)
        tuning, outputs = self._measured(replace(plain, listing=listing), rivals)
        return Tuned(replace(plain, listing=replace(listing, tuning=tuning)), outputs)

    def _scored_outputs(self, translator: Translator) -> list[ScoredOutputs]:
        """The best outputs of each new source, or of each source if none is new."""
        rows = self._new_rows(translator) or range(len(self._sources))
        options: dict[str, Any] = Listing.tuning.search_defaults | {"n_best": 16}
        found = translator.search([self._sources[row] for row in rows], verbose=False, **options)
        right = [{canonical(text).lower() for text in self._references[row]} for row in rows]
        return [
            [(each.text, each.score, each.text.lower() in targets) for each in hypotheses]
            for hypotheses, targets in zip(found, right, strict=True)
        ]

    def _with_ngrams(self, plain: Tuned, pairs: Corpus, rivals: dict[str, Any]) -> Tuned:
        """With a joint n-gram model of the pairs, if it gets more new words right or is wanted."""
        translator, distinct = plain.translator, dict.fromkeys(pairs)
        sources = translator.source_tokenizer.to_ids([source for source, _ in distinct])
        targets = translator.target_tokenizer.to_ids([target for _, target in distinct])
        if not (counted := [*filter(alignable, zip(sources, targets, strict=True))]):
            return plain
        # The ranker "length" does the length penalty's work.
        defaults = translator.tuning.search_defaults | {"length_penalty": 0.0}
        ngrams = NgramRanking(JointNgrams.counted(counted), Tuning(defaults))
        rows = self._new_rows(translator)
        new = [self._sources[row] for row in rows], [self._references[row] for row in rows]
        weights = ranker_weights(replace(translator, ngrams=ngrams), *new, self._word_errors)
        ngrams = replace(ngrams, weights=weights)
        tuning, outputs = self._measured(replace(translator, ngrams=ngrams), rivals)
        before, after = (np.sum(~self._are_right(x)[rows]) for x in (plain.outputs, outputs))
        is_kept = self._plan.settings.ngrams or after < before
        self._progress.say(
            f"Of {len(rows):,} new validation words, {before:,} are wrong, and {after:,} once "
            f"joint n-grams rank the beam. The n-grams are {'kept' if is_kept else 'left out'}."
        )
        ranked = replace(translator, ngrams=replace(ngrams, tuning=tuning))
        return Tuned(ranked, outputs) if is_kept else plain

    def _new_rows(self, translator: Translator) -> list[int]:
        """The sources that the model has not trained on. The others would flatter it."""
        are_known = translator.has_trained_on(self._sources)
        return [row for row, is_known in enumerate(are_known) if not is_known]

    def _compared(self, first: list[str], second: list[str]) -> metrics.Comparison:
        first, references = baselines.counted(first, self._plan.valid)
        second, _ = baselines.counted(second, self._plan.valid)
        return metrics.paired_bootstrap(first, second, references, metric=self._scorer)

    def _are_right(self, outputs: list[str]) -> np.ndarray:
        return np.equal(self._word_errors(outputs, self._references).each, 0)

    def _score(self, outputs: list[str]) -> float:
        return self._scorer(*baselines.counted(outputs, self._plan.valid)).score
