"""Where a run of `train` starts: from nothing, from a saved model, or from where it stopped."""

import zlib
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

import keras

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.storage import MODEL_FILE, load
from kseq2seq.common.version import __version__
from kseq2seq.data.corpus import Corpus
from kseq2seq.data.stream import Pairs
from kseq2seq.data.tags import check_tags
from kseq2seq.data.tokenizers import CharacterTokenizer
from kseq2seq.model import Seq2Seq
from kseq2seq.recipes.budget import sized_for_budget
from kseq2seq.recipes.building import new_model, with_new_tokens
from kseq2seq.recipes.folder import read_record
from kseq2seq.recipes.planning import plan
from kseq2seq.recipes.presets import Settings
from kseq2seq.training.run_state import stopped_run

_OF_FORMAT_1 = {
    "sampled_softmax": 0,
    "weight_decay": 0.1,
    "tags": False,
    "placeholders": False,
    "made_up": 0.0,
    "subword_dropout": 0.0,
    "embedding_rate": 1.0,
}
"""The settings that a run of format 1 has no record of."""


class Start:
    """The plan and the model that a run starts from, whether it is new, fine-tunes or resumes.

    Args:
        stored: The settings of the stopped run in `out`, if there is one. They fill in what is
            not `given`, so that a preset may change between two releases.
    """

    needs_vectors = False

    def __init__(
        self,
        pairs: Pairs,
        valid: Corpus | None,
        preset: str,
        given: Settings,
        init_from: FilePath | None,
        out: Path,
        stored: dict[str, Any],
    ) -> None:
        self._pairs, self._valid, self._init_from = pairs, valid, init_from
        if init_from is not None:
            checks.reject_if_given("the model of `init_from` has fixed it.", **given.of_model())
        known = {setting.name for setting in fields(Settings)}
        if given.minutes:
            lengths = {"epochs": given.epochs, "steps_per_epoch": given.steps_per_epoch}
            checks.reject_if_given("`minutes` sets the run's length.", **lengths)
        if stored:
            stored = _OF_FORMAT_1 | stored
            preset = stored["preset"] if preset == "auto" else preset
        given = given.fill(**{name: value for name, value in stored.items() if name in known})
        given = given.fill(seed=0, learning_rate=None if init_from is None else 1e-3)
        keras.utils.set_random_seed(given.seed)

        # A stopped run's own model has the right vocabularies, wherever `init_from` has gone.
        has_own_model = bool(stored) and (out / MODEL_FILE).exists()
        saved = out if has_own_model else init_from
        if saved is None:
            self.prepared = plan(pairs, preset, valid, given, began_in=began_in(out))
            if given.minutes and not stored:
                self.prepared = sized_for_budget(self.prepared, given)
            self.model = new_model(self.prepared)
            self.needs_vectors = bool(given.vectors) and not stored
            return
        model = checks.instance("init_from", load(saved), Seq2Seq, "a training folder")
        is_inherited = preset == "auto"
        preset = _preset_of(model, Path(saved)) if is_inherited else preset
        prepared = plan(pairs, preset, valid, given, _tokenizers(model), began_in(out))
        if is_inherited:
            prepared = prepared._replace(reason=", as in the run that it starts from")
        if not has_own_model:
            check_tags(model.source_tokenizer, prepared.sample)
        # The first release added no tokens, and its runs go on as they began.
        is_new_tuning = not has_own_model and "init_from" not in stored
        if is_new_tuning or (model.placeholders and model.placeholders.private):
            model = with_new_tokens(model, prepared.sample)
        if model.copy:
            prepared = prepared._replace(
                settings=replace(prepared.settings, sampled_softmax=given.sampled_softmax)
            )
        model.seed, model.max_training_length = given.seed, prepared.settings.max_training_length
        self.prepared, self.model = prepared._replace(tokenizers=_tokenizers(model)), model

    def record(self) -> dict[str, Any]:
        """What `settings.json` holds."""
        return {
            "version": __version__,
            "preset": self.prepared.preset,
            "init_from": self._init_from and str(Path(self._init_from).resolve()),
            **self._settings(),
            "reading": self._pairs.reading,
            "valid_reading": self._valid.reading if self._valid else None,
        }

    def binding(self) -> dict[str, Any]:
        """What must be the same for the run to resume. Paths and the precision may change."""
        binding: dict[str, Any] = {
            "preset": self.prepared.preset,
            "fine-tuning": self._init_from is not None,
        }
        binding |= {name: value for name, value in self._settings().items() if name != "precision"}
        if binding.get("vectors"):
            binding["vectors"] = Path(binding["vectors"]).name[:70]
        if self._init_from is not None:
            file = Path(self._init_from)
            file = file / MODEL_FILE if file.is_dir() else file
            if file.is_file():
                binding["the checksum of init_from"] = zlib.crc32(file.read_bytes())
        return binding

    def _settings(self) -> dict[str, Any]:
        chosen = self.prepared.settings
        fixed = {} if self._init_from is None else chosen.of_model()
        return {name: value for name, value in asdict(chosen).items() if name not in fixed}


def _preset_of(model: Seq2Seq, path: Path) -> str:
    """The preset that trained a model: as its folder records it, or else as its tokens show."""
    if record := read_record(path.parent if path.name == MODEL_FILE else path):
        return record["preset"]
    if not isinstance(model.source_tokenizer.untagged(), CharacterTokenizer):
        return "translation"
    return "words" if model.source_tokenizer.untagged() is model.target_tokenizer else "g2p"


def began_in(out: Path) -> int:
    state, _ = stopped_run(out)
    return state.began_in if state else 3


def _tokenizers(model: Seq2Seq) -> tuple[Any, Any]:
    return model.source_tokenizer, model.target_tokenizer
