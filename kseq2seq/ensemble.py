"""Several models that decode as one."""

from collections.abc import Iterable
from typing import Any, NoReturn

import keras
import numpy as np

from kseq2seq.backward import BackwardSeq2Seq
from kseq2seq.common import checks
from kseq2seq.common.storage import StoredModel
from kseq2seq.data.tags import TaggedTokenizer
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.export.exporter import Exporter
from kseq2seq.model import Seq2Seq
from kseq2seq.translator.codec import TextCodec
from kseq2seq.translator.graphs import EnsembleMember, InferenceGraphs
from kseq2seq.translator.translator import Translator


@keras.saving.register_keras_serializable(package="kseq2seq")
class Ensemble(Translator, Exporter, StoredModel):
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
        if isinstance(listed[0], BackwardSeq2Seq):
            raise ValueError("`models` must begin with a forward model, since those search.")
        self.ensembled = listed  # Keras stores the weights under this name, which sorts early.
        self.source_tokenizer = listed[0].source_tokenizer
        self.target_tokenizer = listed[0].target_tokenizer
        self.observed = listed[0].observed
        backward = [model for model in listed if isinstance(model, BackwardSeq2Seq)]
        forward = [model for model in listed if not isinstance(model, BackwardSeq2Seq)]
        tokenizers = [model.source_tokenizer for model in forward + backward]
        self._graphs = InferenceGraphs(
            [*map(_as_member, forward)],
            TextCodec(tokenizers, self.target_tokenizer, listed[0].placeholders, self.observed),
            rankers=[*map(_as_member, backward)],
        )
        self.built = True

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: the models learn apart."""
        raise ValueError("`fit` does not apply to an Ensemble. Fit each of its models.")

    def predict(self, x: Any, batch_size: int | None = None, verbose: int | str = "auto") -> Any:
        """An array of the translations of some texts."""
        outputs = self.translate(x, batch_size=batch_size or 64, verbose=bool(verbose))
        return np.array(outputs, object)

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "models": [*map(keras.saving.serialize_keras_object, self.ensembled)],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Ensemble":
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))


def _as_member(model: Seq2Seq) -> EnsembleMember:
    return EnsembleMember(model.core, model.length_ratio, model.observed)


def _reads(model: Seq2Seq) -> tuple[bool, bool]:
    """Whether it has tags, and whether it has placeholders."""
    return isinstance(model.source_tokenizer, TaggedTokenizer), model.placeholders is not None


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
