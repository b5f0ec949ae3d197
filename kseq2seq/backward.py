"""A model that reads and writes backwards. In an `Ensemble`, it ranks the others' outputs."""

from typing import Any, NoReturn

import keras
import tensorflow as tf

from kseq2seq.data.batching import Batch
from kseq2seq.model import Seq2Seq
from kseq2seq.translator.ranking import backwards


@keras.saving.register_keras_serializable(package="kseq2seq")
class BackwardSeq2Seq(Seq2Seq):
    """It learns each pair with the tokens of both sides in reverse."""

    def train_step(self, data: Batch) -> dict[str, tf.Tensor]:
        return super().train_step(self._reversed(Batch(*data)))

    def test_step(self, data: Batch) -> dict[str, tf.Tensor]:
        return super().test_step(self._reversed(Batch(*data)))

    def _reversed(self, batch: Batch) -> Batch:
        first_tag = self.source_tokenizer.untagged().vocabulary_size
        return backwards(batch.source_ids, batch.labels, first_tag)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            "This is a backward model, which only ranks the outputs of others. Use the whole "
            "training folder, or put it in an Ensemble after a forward model."
        )

    _search_batch = score = export = _refuse
