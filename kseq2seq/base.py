"""What a `Seq2Seq` and an `Ensemble` share: they are saved safely, and they have a translator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, NoReturn, ParamSpec, TypeVar

import keras
import numpy as np

from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import OutputKind, is_remote, replacing
from kseq2seq.engines.graphs import Member
from kseq2seq.engines.keras_translator import KerasTranslator, parts_for
from kseq2seq.export.exporter import export
from kseq2seq.pairs.corpus import Corpus

_UNZIPPED_MODEL = OutputKind(
    "an unzipped model", b'"kseq2seq', ("config.json", "metadata.json", "model.weights.h5")
)


P = ParamSpec("P")
Result = TypeVar("Result")
Method = TypeVar("Method")


def _delegated(
    function: Callable[Concatenate[KerasTranslator, P], Result],
) -> Callable[Concatenate[Any, P], Result]:
    """A function of a translator, as a method of the model that has one."""
    return wraps(function)(lambda model, *args, **kw: function(model.translator, *args, **kw))


def _delegated_overloads(method: Method) -> Method:
    """The same for a method whose type, `ForOneOrMany`, leaves out its `self`."""
    return _delegated(method)  # type: ignore[arg-type, return-value]


class TextModel(keras.Model):
    """A Keras model that hands all work on text to its `translator`."""

    translate = _delegated_overloads(KerasTranslator.translate)
    search = _delegated_overloads(KerasTranslator.search)
    sample = _delegated_overloads(KerasTranslator.sample)
    score = _delegated(KerasTranslator.score)
    encode = _delegated(KerasTranslator.encode)
    beam_steps = _delegated(KerasTranslator.beam_steps)
    notices = _delegated(KerasTranslator.notices)
    has_trained_on = _delegated(KerasTranslator.has_trained_on)
    export = _delegated(export)

    _translator: KerasTranslator | None = None

    @property
    def translator(self) -> KerasTranslator:
        """The model as it is now, with its search settings and what its training folder adds."""
        members = self.members()
        if self._translator is None:
            self._translator = KerasTranslator(**parts_for(members))
        elif members != self._translator.engine.members:
            self._translator = replace(self._translator, **parts_for(members))
        return self._translator

    @translator.setter
    def translator(self, translator: KerasTranslator) -> None:
        self._translator = translator

    @property
    def has_attention(self) -> bool:
        """Whether `search` can return attention weights."""
        return self.translator.has_attention

    @property
    def training_pairs(self) -> Corpus:
        """The pairs that it is known to have trained on: up to 100,000 of each `fit`.

        A training folder keeps them, and a `.keras` file does not. So a model that was opened from
        a file has none. One that was opened from the folder answers them as they are written.
        """
        return self.translator.training_pairs

    def members(self) -> tuple[Member, ...]:
        """The networks that it translates with, the forward ones first."""
        raise NotImplementedError

    def predict(self, x: Any, batch_size: int | None = None, verbose: int | str = "auto") -> Any:
        """An array of the translations of some texts."""
        outputs = self.translate(x, batch_size=batch_size or 64, verbose=bool(verbose))
        return np.array(outputs, object)

    def save(
        self, filepath: FilePath, overwrite: bool = True, zipped: bool | None = None, **kwargs: Any
    ) -> None:
        """Keras's `save`, to a `.keras` file. If it fails, an older file stays whole."""
        if str(filepath).endswith((".h5", ".hdf5")):
            raise ValueError(
                f"`filepath` {filepath} asks for Keras's old HDF5 format, which cannot hold this "
                "model. End the name in .keras."
            )
        kind = _UNZIPPED_MODEL if zipped is False else None
        _write_safely(partial(super().save, zipped=zipped, **kwargs), filepath, overwrite, kind)

    def save_weights(
        self, filepath: FilePath, overwrite: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        save = super().save_weights
        _write_safely(lambda path: save(path, True, *args, **kwargs), filepath, overwrite)

    def quantize(self, *_: Any, **__: Any) -> NoReturn:
        raise ValueError(
            "`quantize` does not apply to kseq2seq's layers. For weights in eight bits, export to "
            'LiteRT: model.export(folder, format="litert", int8=True).'
        )


def _write_safely(
    write: Callable[[FilePath], None],
    path: FilePath,
    overwrite: bool,
    kind: OutputKind | None = None,
) -> None:
    """A single file needs no `kind`: Keras insists on a name that says what the file holds."""
    if is_remote(path):
        write(path)  # Keras uploads a file that it has first written whole.
    elif overwrite or not Path(path).exists() or input(f"Replace {path}? [y/n] ").strip() == "y":
        with replacing(Path(path), kind) as scratch:
            write(scratch)
