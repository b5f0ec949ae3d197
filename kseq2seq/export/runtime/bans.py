"""Which tokens may come next: an output must be visible, whole, and hold each placeholder once."""

from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Form(NamedTuple):
    """What the bans must know of an output so far."""

    is_visible: bool
    character: int
    """The state of the character that loose bytes are spelling; 0 if there is none."""

    missing: tuple[int, ...]
    """The ids of the placeholders that it has yet to write."""


class Bans:
    """Reads the tables of `rules.npz`."""

    def __init__(self, file: Path, eos: int, placeholders: list[int]) -> None:
        with np.load(file) as tables:
            self.tables = dict(tables)
        self.eos, self.placeholders = eos, placeholders
        self.penalties_of: dict[tuple[Any, ...], np.ndarray] = {}
        # A search asks these for every prefix at every step, and most questions recur.
        self.after, self.penalties = (
            lru_cache(2**16)(self._after),
            lru_cache(2**12)(self._penalties),
        )

    def start(self, source: tuple[int, ...]) -> Form:
        """The form of the empty output."""
        return Form(False, 0, tuple(token for token in source if token in self.placeholders))

    def _after(self, form: Form, token: int) -> Form:
        """The form with one more token."""
        missing = list(form.missing)
        if token in missing:
            missing.remove(token)
        character = self.tables["following"][form.character, self.tables["loose_bytes"][token]]
        is_visible = form.is_visible or bool(self.tables["shows"][token])
        return Form(is_visible, int(character), tuple(missing))

    def _penalties(self, form: Form, room: int) -> np.ndarray:
        """−∞ for each token that may not come next if `room` more can follow, and otherwise 0."""
        strictness = 0 if form.is_visible else 1 if room else 2
        missing, is_pressed = frozenset(form.missing), len(form.missing) > room
        spare = min(max(room - len(form.missing), 0), 3)  # For the rest of a character's bytes.
        key = strictness, form.character, spare, missing, is_pressed
        if key not in self.penalties_of:
            breaks = self.tables["room_needed"][form.character] > spare
            bans = self.tables["bans"][strictness] | breaks[self.tables["loose_bytes"]]
            is_missing = np.isin(np.arange(len(bans)), [*missing])
            bans[self.placeholders] |= ~is_missing[self.placeholders]
            bans[self.eos] |= bool(missing)
            bans |= is_pressed & ~is_missing
            self.penalties_of[key] = np.where(bans, -np.inf, 0).astype(np.float32)
        return self.penalties_of[key]
