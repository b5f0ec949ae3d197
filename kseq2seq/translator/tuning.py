"""What `train` has chosen and measured for a model, alone or with a folder's rankers."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.text.word_list import WordList
from kseq2seq.translator.graphones import Graphones
from kseq2seq.translator.ngrams import JointNgrams


@dataclass(frozen=True)
class Tuning:
    """What `train` has chosen and measured on the validation pairs."""

    search_defaults: dict[str, Any] = field(default_factory=dict)

    takes_proposals: bool = False
    """Whether similar training sources propose answers, for the model to rank."""

    scores: dict[str, Any] | None = None
    """The validation score, and those of the baselines."""

    calibration: list[float] | None = None
    """For a model of words, the weights that turn an output's scores into its chance."""

    languages: Sequence[str] | None = None
    """The codes of the source's and the target's language, if the user or the pairs name them."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Tuning":
        """From a model's configuration, which holds other entries too."""
        return cls(**{each.name: config[each.name] for each in fields(cls) if each.name in config})

    def for_other_weights(self) -> "Tuning":
        """The choices, without what was measured."""
        return replace(self, scores=None, calibration=None)


@dataclass(frozen=True)
class Listing:
    """A training folder's word list, and what was chosen and measured with it."""

    words: WordList
    tuning: Tuning = Tuning({"beam_size": 16, "length_penalty": 0.0})


@dataclass(frozen=True, eq=False)
class NgramRanking:
    """A training folder's joint n-grams, and what was chosen and measured with them."""

    model: JointNgrams
    tuning: Tuning

    weights: dict[str, float] = field(default_factory=dict)
    """The weight of the `"forward"` models and of each ranker, by name."""

    def write(self, file: Path) -> None:
        """Stores plain arrays, which open in milliseconds."""
        graphones, keys, weights = self.model
        chosen = json.dumps([asdict(self.tuning), self.weights])
        np.savez(file, chosen=chosen, keys=keys, weights=weights, **graphones._asdict())

    @classmethod
    def read(cls, file: Path) -> "NgramRanking":
        """The reverse of `write`."""
        with file.open("rb") as stream, np.load(stream) as stored:
            graphones = Graphones(stored["codes"], stored["costs"])
            tuning, weights = json.loads(stored["chosen"].item())
            model = JointNgrams(graphones, stored["keys"], stored["weights"])
        return cls(model, Tuning(**tuning), weights)
