"""The ids of many texts, in memory while they are few and in a temporary file after that."""

import tempfile
import threading
import weakref
from array import array
from collections.abc import Sequence

import numpy as np

_MEMORY = 2**24
_ID = np.dtype(np.int32)


class Spool:
    """Rows of ids that are added at the end and read in any order. `ids` is the set of them all.

    >>> spool = Spool([np.array([4, 5]), np.array([6])])
    >>> spool[1].tolist(), spool.lengths().tolist()
    ([6], [2, 1])
    """

    def __init__(self, rows: Sequence[np.ndarray] = ()) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._bounds, self._lock = array("q", [0]), threading.Lock()
        self.ids: set[int] = set()
        self.extend(rows)

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        start, end = self._bounds[index : index + 2]
        with self._lock:
            self._file.seek(start * _ID.itemsize)
            return np.frombuffer(self._file.read((end - start) * _ID.itemsize), _ID)

    def extend(self, rows: Sequence[np.ndarray]) -> None:
        """Adds rows."""
        if not rows:
            return
        ids = np.concatenate(rows, dtype=_ID)
        self.ids.update(np.unique(ids).tolist())
        try:
            self._file.seek(self._bounds[-1] * _ID.itemsize)
            self._file.write(ids.tobytes())
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot keep the corpus's ids in {tempfile.gettempdir()}: {error.strerror}. "
                "Make room there, or name another folder in TMPDIR.",
            ) from None
        self._bounds.extend((self._bounds[-1] + np.cumsum([*map(len, rows)])).tolist())

    def lengths(self) -> np.ndarray:
        """How many ids each row has."""
        return np.diff(self._bounds).astype(np.int32)
