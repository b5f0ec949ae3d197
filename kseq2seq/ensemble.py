"""Several models that decode as one."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any, NoReturn

import kseq2seq.common.startup  # noqa: F401  # It imports Keras quietly, and checks the backend.

import keras

from kseq2seq import upgrades
from kseq2seq.base import TextModel
from kseq2seq.common import checks
from kseq2seq.data.batching import Batch
from kseq2seq.data.reversal import backwards
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.engines.graphs import Member
from kseq2seq.model import Seq2Seq
from kseq2seq.translator.tuning import Tuning


@keras.saving.register_keras_serializable(package="kseq2seq")
class BackwardSeq2Seq(Seq2Seq):
    """It learns each pair with the tokens of both sides in reverse, and ranks others' outputs."""

    is_backward = True

    def prepared(self, batch: Batch) -> Batch:
        first_tag = self.source_tokenizer.untagged().vocabulary_size
        return backwards(batch.source_ids, batch.labels, first_tag)


@keras.saving.register_keras_serializable(package="kseq2seq")
class Ensemble(TextModel):
    """Gives each token the mean of the models' probabilities.

    It translates, searches, samples, scores, saves and exports like one model. Attention,
    coverage and the text's rules are the first model's, and `encode` joins all the models' vectors.

    An ensemble from `train` may also hold backward models. They rank the beam's outputs, and have
    no other part.

    Args:
        models: Trained models with one target vocabulary. All else may differ.
    """

    def __init__(self, models: Iterable[Seq2Seq], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        given = list(models) if isinstance(models, Iterable) else []
        listed = [model for each in given for model in getattr(each, "ensembled", [each])]
        if not listed:
            raise ValueError("`models` must be a list of one or more Seq2Seq models.")
        for index, model in enumerate(listed):
            checks.instance(f"models[{index}]", model, Seq2Seq, "load('model.keras')")
            _check_same_targets(listed[0].target_tokenizer, model.target_tokenizer, index + 1)
            if _reads(model) != _reads(listed[0]):
                raise ValueError(
                    f"Only one of models 1 and {index + 1} has tags, or placeholders, so they read "
                    "a source differently. Train all the models with the same."
                )
        if listed[0].is_backward:
            raise ValueError("`models` must begin with a forward model, since those search.")
        self.ensembled = listed  # Keras stores the weights under this name, which sorts early.
        self.source_tokenizer = listed[0].source_tokenizer
        self.target_tokenizer = listed[0].target_tokenizer
        self.placeholders = listed[0].placeholders
        first = given[0].translator
        self.translator = replace(
            first,
            own_tuning=first.own_tuning.for_other_weights(),
            pairs=tuple(pairs for each in given for pairs in each.translator.pairs),
            listing=first.listing
            and replace(first.listing, tuning=first.listing.tuning.for_other_weights()),
            ngrams=first.ngrams
            and replace(first.ngrams, tuning=first.ngrams.tuning.for_other_weights()),
        )
        self.built = True

    def members(self) -> tuple[Member, ...]:
        members = (member for model in self.ensembled for member in model.members())
        return tuple(sorted(members, key=lambda member: member.is_backward))

    def summary(self, **options: Any) -> None:
        """That of each model."""
        for model in self.ensembled:
            model.summary(**options)

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: the models learn apart. `train` fine-tunes each of them."""
        raise ValueError(
            "`fit` does not apply to an Ensemble. Pass its path to `train` as `init_from`."
        )

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "models": [*map(keras.saving.serialize_keras_object, self.ensembled)],
            "tuning": asdict(self.translator.own_tuning),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Ensemble":
        config = dict(upgrades.ensemble_config(config))
        tuning = Tuning.from_config(config.pop("tuning"))
        ensemble = cls(**keras.saving.deserialize_keras_object(config, custom_objects))
        ensemble.translator = replace(ensemble.translator, own_tuning=tuning)
        return ensemble


def _reads(model: Seq2Seq) -> tuple[bool, bool]:
    """Whether it has tags, and whether it has placeholders."""
    return model.source_tokenizer.has_tags, model.placeholders is not None


def _check_same_targets(first: Tokenizer, other: Tokenizer, number: int) -> None:
    """The models' probabilities can be averaged only if each id means the same to all."""

    def settings(tokenizer: Tokenizer) -> dict[str, Any]:
        options = {"normalization": tokenizer.normalization, "lowercase": tokenizer.lowercase}
        return {"tokenizer": type(tokenizer).__name__, **options}

    for name, value in settings(other).items():
        if value != settings(first)[name]:
            raise ValueError(
                f"The target's {name} is {value} in model {number} and {settings(first)[name]} in "
                "model 1. Train all the models with the same."
            )
    if other.vocabulary != first.vocabulary:
        raise ValueError(
            f"Model {number} has another target vocabulary than model 1. Train all with one "
            "tokenizer; with `train`, give them the same pairs, --valid and --vocabulary-size."
        )
