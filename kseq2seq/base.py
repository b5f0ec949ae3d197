"""What a `Seq2Seq` and an `Ensemble` share: they are saved safely, and they have a translator."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, NoReturn

import keras
import numpy as np

from kseq2seq.common.checks import FilePath
from kseq2seq.common.writing import OutputKind, is_remote, replacing
from kseq2seq.export.exporter import export
from kseq2seq.translator.parts import Member
from kseq2seq.translator.translator import Translator

_UNZIPPED_MODEL = OutputKind(
    "an unzipped model", b'"kseq2seq', ("config.json", "metadata.json", "model.weights.h5")
)


def _delegated(function: Callable[..., Any]) -> Any:
    """A function of a translator, as a method of the model that has one."""
    return wraps(function)(lambda model, *args, **kw: function(model.translator, *args, **kw))


class TextModel(keras.Model):
    """A Keras model that hands all work on text to its `translator`."""

    translate = _delegated(Translator.translate)
    search = _delegated(Translator.search)
    sample = _delegated(Translator.sample)
    score = _delegated(Translator.score)
    encode = _delegated(Translator.encode)
    beam_steps = _delegated(Translator.beam_steps)
    notices = _delegated(Translator.notices)
    training_pairs = property(_delegated(vars(Translator)["training_pairs"].fget))
    has_trained_on = _delegated(Translator.has_trained_on)
    export = _delegated(export)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._translator = Translator()

    @property
    def translator(self) -> Translator:
        """The model as it is now, with its search settings and what its training folder adds."""
        if (members := self.members()) != self._translator.members:
            self._translator = replace(self._translator, members=members)
        return self._translator

    @translator.setter
    def translator(self, translator: Translator) -> None:
        self._translator = translator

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
