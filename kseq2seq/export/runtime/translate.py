"""Translates with the model in this folder. It needs neither TensorFlow nor kseq2seq.

    pip install -r requirements.txt
    python translate.py < sources.txt

Or in Python, `Translator().translate(["a text"])`. The outputs are those of kseq2seq's `translate`.
The parts come first, each under its own description, and `Translator` is at the end.
"""

import argparse
import json
import math
import re
import sys
import warnings
from collections.abc import Iterable
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.export.runtime.bans import Bans
from kseq2seq.export.runtime.beam import BeamSearch, Ended, Ids, backward_log_probs
from kseq2seq.export.runtime.engines import ENGINES
from kseq2seq.export.runtime.tokenizer import Tokenizer, clean
from kseq2seq.text.pipeline import Pipeline, Rules, Segment, joined
from kseq2seq.text.word_list import WordList

MOST_PREFIXES = 2048
"""A batch holds about this many prefixes at most, which bounds its memory."""


class Translator:
    """The model of an export's folder, by default this file's. Several threads may share it."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        self.text = json.loads(Path(folder, "text.json").read_text("utf-8"))
        self.source, self.target = (
            Tokenizer(self.text[side], self.text["unk"], Path(folder, f"{side}.model"))
            for side in ("source", "target")
        )
        self.pipeline = Pipeline(Rules(**self.text["rules"]))
        self.word_list = self.text["word_list"] and WordList(**self.text["word_list"])
        self.bans = Bans(Path(folder, "rules.npz"), self.text["eos"], self.text["placeholders"])
        engine, has_backward = ENGINES[self.text["format"]], self.text["forward_share"] < 1
        self.engine = engine(Path(folder), "")
        self.backward = engine(Path(folder), "backward_") if has_backward else None

    def translate(
        self,
        texts: str | Iterable[str],
        beam_size: int | None = None,
        length_penalty: float | None = None,
    ) -> Any:
        """The best output of one text, or a list of those of several.

        The two options have the defaults that the model had when it was exported.
        """
        listed = [texts] if isinstance(texts, str) else list(texts)
        found = self.translate_with_cuts(listed, beam_size, length_penalty)
        for text, (_, is_cut) in zip(listed, found, strict=True):
            if is_cut:
                warnings.warn(f"The length limit cut the output for {text!r:.40}.", stacklevel=2)
        outputs = [output for output, _ in found]
        return outputs[0] if isinstance(texts, str) else outputs

    def translate_with_cuts(
        self, texts: list[str], beam_size: int | None = None, length_penalty: float | None = None
    ) -> list[tuple[str, bool]]:
        """The best output of each text, and whether the length limit has cut it."""
        search, eos = self._search(beam_size, length_penalty), self.text["eos"]
        segments = [self.pipeline.segments(text) for text in texts]
        sources = [[self._ids(segment) for segment in own] for own in segments]
        best = self._best_outputs(search, {ids for own in sources for ids in own if ids})
        results = []
        for own_segments, own_sources in zip(segments, sources, strict=True):
            found = [best[ids] if ids else (eos,) for ids in own_sources]
            outputs = map(self.pipeline.restore, own_segments, map(self._spelled, found))
            results.append((joined(own_segments, outputs), any(ids[-1] != eos for ids in found)))
        return results

    def _search(self, beam_size: int | None, length_penalty: float | None) -> BeamSearch:
        beam_size = self.text["beam_size"] if beam_size is None else beam_size
        length_penalty = self.text["length_penalty"] if length_penalty is None else length_penalty
        if beam_size < 1 or length_penalty < 0:
            raise ValueError("`beam_size` must be at least 1, and `length_penalty` at least 0.")
        n_best = beam_size if self.word_list or self.backward else 1  # They rank the whole beam.
        sos, eos = self.text["sos"], self.text["eos"]
        return BeamSearch(self.engine, self.bans, sos, eos, beam_size, n_best, length_penalty)

    def _ids(self, segment: Segment) -> Ids:
        """What the model reads: the text's ids, then the tags'. Empty if it need not be asked."""
        text, _, tags = (
            segment.text.partition("\t") if self.text["tags"] else (segment.text, "", "")
        )
        if segment.answer or not (ids := self.source.encode(text)):
            return ()
        given = {clean(tag, "NFC") for tag in re.split("[;\t]", tags)}
        known = enumerate(self.text["tags"] or (), len(self.source.vocabulary))
        ids += [index for index, tag in known if tag in given]
        if len(ids) > (limit := self.text["max_source_length"]):
            raise ValueError(
                f"{segment.source[:30]!r}… has over {limit} tokens. Split it into sentences."
            )
        return tuple(ids)

    def _best_outputs(self, search: BeamSearch, sources: set[Ids]) -> dict[Ids, Ids]:
        """Searches in batches of similarly long sources."""
        waiting, best = sorted(sources, key=len), dict[Ids, Ids]()
        size = max(1, min(self.engine.batch_size, MOST_PREFIXES // search.beam_size))
        for start in range(0, len(waiting), size):
            batch = waiting[start : start + size]
            rows = [[*ids, search.eos] + [0] * (len(batch[-1]) - len(ids)) for ids in batch]
            padded, limits = np.array(rows, np.int32), np.array([*map(self._length_limit, batch)])
            found = search.run(padded, limits)
            best.update(zip(batch, self._ranked_first(search, padded, found), strict=True))
        return best

    def _ranked_first(
        self, search: BeamSearch, source_ids: np.ndarray, found: list[list[Ended]]
    ) -> list[Ids]:
        """Each source's best output, once the backward models and the word list have judged."""
        share, backward = self.text["forward_share"], np.zeros([len(found), search.n_best])
        if self.backward and search.n_best > 1:
            outputs = [[output.ids for output in own] for own in found]
            backward = backward_log_probs(
                self.backward, source_ids, outputs, search.sos, search.eos
            )

        def ranked(output: Ended, log_prob: float) -> tuple[float, Ids]:
            bonus = self.word_list.bonus(self._spelled(output.ids)) if self.word_list else 0.0
            added = ((1 - share) * log_prob + bonus) / len(output.ids) ** search.length_penalty
            return share * output.score + added, output.ids

        judged = zip(found, backward, strict=True)
        return [max(map(ranked, *each), default=(0, (search.eos,)))[1] for each in judged]

    def _length_limit(self, source: Ids) -> int:
        expected = math.ceil(np.float32(len(source) + 1) * np.float32(self.text["length_ratio"]))
        return min(expected + self.text["length_slack"], self.text["max_output_length"])

    def _spelled(self, output: Ids) -> str:
        return self.target.decode(output[:-1] if output[-1] == self.text["eos"] else output)


def main() -> None:
    """Writes one line for each line of standard input."""
    parser = argparse.ArgumentParser(description="Translates each line of standard input.")
    parser.add_argument("--beam-size", type=int, help="1 is greedy decoding")
    parser.add_argument("--length-penalty", type=float, help="α in log probability / length^α")
    options, translator = vars(parser.parse_args()), Translator()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]

    def write_outputs(lines: list[bytes], first_number: int) -> None:
        try:
            sources = [line.decode("utf-8-sig").rstrip("\r") for line in lines]
            found = translator.translate_with_cuts(sources, **options)
        except ValueError as error:
            if len(lines) == 1:
                sys.exit(f"translate.py: error: line {first_number:,}: {error}")
            for number, line in enumerate(lines, first_number):  # Find the line that is at fault.
                write_outputs([line], number)
            return
        for number, (output, is_cut) in enumerate(found, first_number):
            print(output, flush=True)
            if is_cut:
                note = f"line {number:,}: The length limit cut the output."
                print(f"translate.py: note: {note}", file=sys.stderr)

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
