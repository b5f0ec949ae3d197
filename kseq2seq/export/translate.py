"""Translates with the model in this folder. It needs neither TensorFlow nor kseq2seq.

    pip install -r requirements.txt
    python translate.py < sources.txt

Or in Python, `Translator().translate(["a text"])`, and `.search(…)` for the n best outputs with
their confidence and flags. The folder `kseq2seq_runtime` is a copy of kseq2seq's own translator.
"""

import argparse
import sys
from io import BufferedReader
from pathlib import Path

from kseq2seq.engines.portable_folder import read_translator
from kseq2seq.translator.notices import cut_notice
from kseq2seq.translator.translator import Translator as _Translator


class Translator(_Translator):
    """The model of an export's folder, by default this file's. Several threads may share it."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        super().__init__(**vars(read_translator(folder)))


def main() -> None:
    """Writes one line for each line of standard input."""
    parser = argparse.ArgumentParser(description="Translates each line of standard input.")
    parser.add_argument("--beam-size", type=int, help="1 is greedy decoding")
    parser.add_argument("--length-penalty", type=float, help="α in log probability / length^α")
    options = {name: x for name, x in vars(parser.parse_args()).items() if x is not None}
    translator = Translator()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]

    def write_outputs(lines: list[bytes], first_number: int) -> None:
        try:
            sources = [line.decode("utf-8-sig").rstrip("\r") for line in lines]
            found = translator.translate_with_cuts(sources, verbose=False, **options)
        except ValueError as error:
            if len(lines) == 1:
                sys.exit(f"translate.py: error: line {first_number:,}: {error}")
            for number, line in enumerate(lines, first_number):  # Find the line that is at fault.
                write_outputs([line], number)
            return
        print("".join(f"{output}\n" for output, _ in found), end="", flush=True)
        numbers = range(first_number, first_number + len(lines))
        cut = cut_notice([is_cut for _, is_cut in found], "line", numbers)
        for notice in filter(None, [*translator.notices(sources, lines=numbers), cut]):
            print(f"translate.py: note: {notice}", file=sys.stderr)

    number = 1
    while lines := waiting_lines(sys.stdin.buffer):  # type: ignore[arg-type]
        write_outputs(lines, number)
        number += len(lines)


def waiting_lines(stream: BufferedReader) -> list[bytes]:
    """Many lines of a file, or the one line that a person has typed. At the end there are none."""
    chunk = stream.read1(2**16)
    if chunk and not chunk.endswith(b"\n"):
        chunk += stream.readline()
    return chunk.removesuffix(b"\n").split(b"\n") if chunk else []


if __name__ == "__main__":
    main()
