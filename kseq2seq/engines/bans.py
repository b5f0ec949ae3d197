"""Which tokens may come next: an output must be visible, whole, and hold each placeholder once."""

from typing import Any, NamedTuple

import numpy as np

from kseq2seq.text.tokenizer import EOS


class Forms(NamedTuple):
    """What the bans must know of the prefixes. Each part has a row for each prefix."""

    is_visible: np.ndarray
    character: np.ndarray
    """The state of the character that loose bytes are spelling; 0 if there is none."""

    missing: np.ndarray
    """`[rows, placeholders]`: how often each has yet to be written."""


class Bans:
    """Applies the tables that `WellFormedOutput` has made, which a folder holds as `rules.npz`.

    Args:
        tables: Those tables.
        placeholders: The placeholders' ids.
        token_ids: The rising ids of the tokens that a step computes, if that is not all of them.
    """

    def __init__(
        self, tables: dict[str, np.ndarray], placeholders: list[int], token_ids: Any = None
    ) -> None:
        self.tables, self.placeholders = tables, np.array(placeholders, int)
        self.token_ids = np.arange(len(tables["shows"])) if token_ids is None else token_ids
        self._bans, self._bytes = (tables[x][..., self.token_ids] for x in ("bans", "loose_bytes"))
        self._placeholder_columns = np.searchsorted(self.token_ids, self.placeholders)
        # Most prefixes are visible, between two characters, far from the length limit, and lack no
        # placeholder. One addition applies the bans of all those.
        usual = Forms(np.array([True]), np.array([0]), np.zeros([1, len(placeholders)], int))
        is_banned = self._banned(usual, room=np.array([3]))
        self.usual_penalties = np.where(is_banned, -np.inf, 0).astype(np.float32)

    def start(self, source_ids: np.ndarray) -> Forms:
        """The form of each source's empty output."""
        counts = (source_ids[:, :, None] == self.placeholders).sum(axis=1)
        return Forms(np.zeros(len(counts), bool), np.zeros(len(counts), int), counts)

    def after(self, forms: Forms, parents: np.ndarray, tokens: np.ndarray) -> Forms:
        """The forms of some rows, each with one more token."""
        loose_bytes = self.tables["loose_bytes"][tokens]
        return Forms(
            is_visible=forms.is_visible[parents] | self.tables["shows"][tokens],
            character=self.tables["following"][forms.character[parents], loose_bytes],
            missing=forms.missing[parents] - (tokens[:, None] == self.placeholders),
        )

    def apply(self, log_probs: np.ndarray, forms: Forms, room: np.ndarray) -> None:
        """Sets to −∞ each token that may not come next, if `room` more tokens can follow it."""
        is_usual = forms.is_visible & (forms.character == 0) & (room >= 3)
        unusual = (~is_usual | forms.missing.any(axis=1)).nonzero()[0]
        unusual_log_probs = log_probs[unusual]
        log_probs += self.usual_penalties
        if len(unusual):
            is_banned = self._banned(Forms(*(part[unusual] for part in forms)), room[unusual])
            log_probs[unusual] = np.where(is_banned, -np.inf, unusual_log_probs)

    def _banned(self, forms: Forms, room: np.ndarray) -> np.ndarray:
        """`[rows, vocabulary]`: whether each token is banned."""
        waiting = forms.missing.sum(axis=1)
        spare = room - waiting  # What is left for the rest of a character's bytes.
        strictness = np.where(forms.is_visible, 0, np.where(room > 0, 1, 2))
        breaks = self.tables["room_needed"][forms.character] > np.maximum(spare, 0)[:, None]
        is_banned = self._bans[strictness] | breaks.take(self._bytes, 1)
        banned_placeholders = is_banned[:, self._placeholder_columns] | (forms.missing <= 0)
        is_banned[waiting > 0, EOS] = True
        is_banned[spare < 0] = True  # The length limit leaves room only for placeholders.
        is_banned[:, self._placeholder_columns] = banned_placeholders
        return is_banned
