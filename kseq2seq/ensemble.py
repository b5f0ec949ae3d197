"""Several models that decode as one."""

from collections.abc import Iterable
from typing import Any, NoReturn

import keras

from kseq2seq import checks
from kseq2seq.data.tokenizers import Tokenizer
from kseq2seq.export.exporter import Exporter
from kseq2seq.inference.graphs import EnsembleMember, InferenceGraphs
from kseq2seq.inference.text import TextCodec
from kseq2seq.inference.translator import Translator
from kseq2seq.model import Seq2Seq


@keras.saving.register_keras_serializable(package="kseq2seq")
class Ensemble(Translator, Exporter, keras.Model):
    """Gives each token the mean of the models' probabilities.

    It translates, searches, samples, scores, saves and exports like one model. Attention and
    coverage are the first model's, and `encode` joins all the models' vectors.

    Args:
        models: Trained models with one target vocabulary. All else may differ.
    """

    def __init__(self, models: Iterable[Seq2Seq], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        listed = list(models) if isinstance(models, Iterable) else []
        if not listed:
            raise ValueError("`models` must be a list of one or more Seq2Seq models.")
        for index, model in enumerate(listed):
            checks.instance(f"models[{index}]", model, Seq2Seq, "load('model.keras')")
            if _identity(model.target_tokenizer) != _identity(listed[0].target_tokenizer):
                raise ValueError(
                    f"Model {index + 1} has another target vocabulary than model 1. Train all with "
                    "one tokenizer; with `train`, give them the same pairs and the same --valid."
                )
        self.ensembled = listed  # Keras stores the weights under this name, which sorts early.
        self.source_tokenizer = listed[0].source_tokenizer
        self.target_tokenizer = listed[0].target_tokenizer
        self._graphs = InferenceGraphs(
            [EnsembleMember(model.core, model.length_ratio) for model in listed],
            TextCodec([model.source_tokenizer for model in listed], self.target_tokenizer),
        )
        self.built = True

    def fit(self, *_: Any, **__: Any) -> NoReturn:
        """Refused: the models learn apart."""
        raise ValueError("`fit` does not apply to an Ensemble. Fit each of its models.")

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "models": [*map(keras.saving.serialize_keras_object, self.ensembled)],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "Ensemble":
        return cls(**keras.saving.deserialize_keras_object(config, custom_objects))


def _identity(tokenizer: Tokenizer) -> tuple[Any, ...]:
    return type(tokenizer), tokenizer.vocabulary, tokenizer.lowercase, tokenizer.normalization
