"""Input that may be a huge file, a slow pipe or a person."""

import queue
import sys
import threading
from collections.abc import Iterator

from kseq2seq.tool.documents.files import STANDARD_INPUT
from kseq2seq.tool.documents.plain_text import read_sources

_CHUNK = 1000


def chunks_of_lines(path: str | None, encoding: str, has_tags: bool = False) -> Iterator[list[str]]:
    """The lines that have arrived, a bounded number at a time. It never waits for a full chunk."""
    file = STANDARD_INPUT if path is None else path
    if file == STANDARD_INPUT and sys.stdin.isatty():
        print("Type a line and press Enter. Ctrl-D ends.", file=sys.stderr)
    arrived: queue.Queue[str | ValueError | None] = queue.Queue(_CHUNK)

    def read() -> None:
        try:
            for line in read_sources(file, encoding, has_tags):
                arrived.put(line)
            arrived.put(None)
        except ValueError as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [arrived.get()]
        items += [arrived.get() for _ in range(arrived.qsize())]
        if lines := [item for item in items if isinstance(item, str)]:
            yield lines
        if isinstance(items[-1], ValueError):
            raise items[-1]
        if items[-1] is None:
            return
