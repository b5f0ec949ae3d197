"""Translates with the LiteRT model in this folder. It needs neither TensorFlow nor kseq2seq.

    pip install -r requirements.txt
    python translate.py < sources.txt

Or in Python, `Translator().translate(["a text"])`. The outputs are those of kseq2seq's `translate`.
"""

import argparse
import json
import math
import re
import sys
import threading
import unicodedata
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from kseq2seq.text.pipeline import Pipeline, Rules, Segment, joined

SPECIAL_TOKENS = 4


class Prefix(NamedTuple):
    """An output so far."""

    ids: tuple[int, ...]
    is_visible: bool
    character: int
    """The state of the character that loose bytes are spelling; 0 if there is none."""

    missing: tuple[int, ...]
    """The ids of the placeholders that it has yet to write."""


class Translator:
    """The model of an export's folder, by default this file's. Threads take turns with it."""

    def __init__(self, folder: str | Path = Path(__file__).parent) -> None:
        self.text = json.loads(Path(folder, "text.json").read_text("utf-8"))
        self.source, self.target = (
            Tokenizer(self.text[side], self.text["unk"], Path(folder, f"{side}.model"))
            for side in ("source", "target")
        )
        self.pipeline = Pipeline(Rules(**self.text["rules"]))
        self.bans = Bans(folder, self.text["eos"], self.text["placeholders"])
        interpreter = Interpreter(str(Path(folder, "model.tflite")))
        self.encode, self.step = map(interpreter.get_signature_runner, ("encode", "step"))
        self.lock = threading.Lock()  # The interpreter has one set of buffers.

    def translate(
        self, texts: str | Iterable[str], beam_size: int = 5, length_penalty: float = 1.0
    ) -> Any:
        """The best output of one text, or a list of those of several."""
        if not isinstance(texts, str):
            return [self.translate(text, beam_size, length_penalty) for text in texts]
        if beam_size < 1 or length_penalty < 0:
            raise ValueError("`beam_size` must be at least 1, and `length_penalty` at least 0.")
        segments = self.pipeline.segments(texts)
        return joined(
            segments, [self._output(each, beam_size, length_penalty) for each in segments]
        )

    def _output(self, segment: Segment, beam_size: int, length_penalty: float) -> str:
        text, _, tags = (
            segment.text.partition("\t") if self.text["tags"] else (segment.text, "", "")
        )
        if not (ids := self.source.encode(text)):
            return ""
        ids += self._tag_ids(tags)
        if len(ids) > (limit := self.text["max_source_length"]):
            raise ValueError(
                f"{segment.source[:30]!r}… has over {limit} tokens. Split it into sentences."
            )
        with self.lock:
            *written, last = self._search(ids, beam_size, length_penalty)
        if last != self.text["eos"]:
            warnings.warn(
                f"The length limit cut the output for {segment.source!r:.40}.", stacklevel=4
            )
            written.append(last)
        return self.pipeline.restore(segment, self.target.decode(written))

    def _tag_ids(self, tags: str) -> list[int]:
        given = {clean(tag, "NFC") for tag in re.split("[;\t]", tags)}
        known = enumerate(self.text["tags"] or (), len(self.source.vocabulary))
        return [index for index, tag in known if tag in given]

    def _search(self, source: list[int], beam_size: int, length_penalty: float) -> list[int]:
        """Beam search. It returns the best output's ids, which end in eos unless it was cut."""
        eos, ratio = self.text["eos"], np.float32(self.text["length_ratio"])
        limit = math.ceil(np.float32(len(source) + 1) * ratio) + self.text["length_slack"]
        limit = min(limit, self.text["max_output_length"])
        tensors = self.encode(ids=np.array([[*source, eos]], np.int32))
        beam, totals, parents = [self.bans.start(source)], np.zeros(1, np.float32), [0]
        best, best_score, last = tuple[int, ...](), -math.inf, [self.text["sos"]]
        for length in range(1, limit + 1):
            # 1. Ask the model. Spare rows keep the shapes fixed, which LiteRT runs fastest.
            tensors |= {
                name: state.take(parents + [0] * (beam_size - len(beam)), axis=0)
                for name, state in tensors.items()
                if name.startswith("state")
            }
            tokens = np.array(last + [eos] * (beam_size - len(beam)), np.int32)
            tensors |= self.step(token=tokens, **tensors)
            extended = tensors.pop("log_probs")[: len(beam)] + totals[:, None]
            for row, prefix in zip(extended, beam, strict=True):
                row += self.bans.penalties(prefix, room=limit - length)

            # 2. Of the likeliest extensions, those that end compete by their score.
            live = []
            for place in likeliest(extended, 1 if beam_size == 1 else 2 * beam_size):
                parent, token = divmod(place, extended.shape[1])
                total = extended[parent, token]
                if token != eos and length < limit:
                    live.append((parent, token, total))
                elif (score := total / length**length_penalty) > best_score:
                    best, best_score = (*beam[parent].ids, token), score

            # 3. The others go on, while one of them could still win.
            if not live or live[0][2] / limit**length_penalty <= best_score:
                break
            parents, last, sums = map(list, zip(*live[:beam_size], strict=True))
            beam = [
                self.bans.extend(beam[p], token) for p, token in zip(parents, last, strict=True)
            ]
            totals = np.array(sums, np.float32)
        return list(best or [eos])


def likeliest(scores: np.ndarray, count: int) -> list[int]:
    """The flat places of the `count` highest finite scores, highest first."""
    # They all reach the `count`th highest of the blocks' maxima, which spares sorting the rest.
    flat = scores.ravel()
    blocks = np.maximum.reduceat(flat, np.arange(0, len(flat), 64))
    floor = np.partition(blocks, -count)[-count] if len(blocks) >= count else -np.inf
    places = np.flatnonzero(flat >= max(floor, np.finfo(np.float32).min))
    return places[np.argsort(-flat[places], kind="stable")[:count]].tolist()


class Bans:
    """An output must show something, have whole characters, and hold each placeholder once."""

    def __init__(self, folder: str | Path, eos: int, placeholders: list[int]) -> None:
        with np.load(Path(folder, "rules.npz")) as file:
            self.tables = dict(file)
        self.eos, self.placeholders = eos, placeholders
        self.penalties_of: dict[tuple[Any, ...], np.ndarray] = {}

    def start(self, source: list[int]) -> Prefix:
        """The empty output."""
        return Prefix((), False, 0, tuple(token for token in source if token in self.placeholders))

    def extend(self, prefix: Prefix, token: int) -> Prefix:
        """The prefix with one more token."""
        missing = list(prefix.missing)
        if token in missing:
            missing.remove(token)
        character = self.tables["following"][prefix.character, self.tables["loose_bytes"][token]]
        is_visible = prefix.is_visible or bool(self.tables["shows"][token])
        return Prefix((*prefix.ids, token), is_visible, int(character), tuple(missing))

    def penalties(self, prefix: Prefix, room: int) -> np.ndarray:
        """−∞ for each token that may not come next if `room` more can follow, and otherwise 0."""
        strictness = 0 if prefix.is_visible else 1 if room else 2
        missing, is_pressed = frozenset(prefix.missing), len(prefix.missing) > room
        spare = min(max(room - len(prefix.missing), 0), 3)  # For the rest of a character's bytes.
        key = strictness, prefix.character, spare, missing, is_pressed
        if key not in self.penalties_of:
            breaks = self.tables["room_needed"][prefix.character] > spare
            bans = self.tables["bans"][strictness] | breaks[self.tables["loose_bytes"]]
            is_missing = np.isin(np.arange(len(bans)), [*missing])
            bans[self.placeholders] |= ~is_missing[self.placeholders]
            bans[self.eos] |= bool(missing)
            bans |= is_pressed & ~is_missing
            self.penalties_of[key] = np.where(bans, -np.inf, 0).astype(np.float32)
        return self.penalties_of[key]


class Tokenizer:
    """One side's text to ids and back."""

    def __init__(self, config: dict[str, Any], unk: int, model_file: Path) -> None:
        self.config, self.unk, self.vocabulary = config, unk, config["vocabulary"]
        if config["kind"] == "subword":
            from sentencepiece import SentencePieceProcessor

            self.pieces = SentencePieceProcessor(str(model_file))
        elif config["kind"] == "custom":
            raise ValueError("This model has a tokenizer of its own, which translate.py lacks.")
        else:
            self.id_of = {t: i for i, t in enumerate(self.vocabulary) if i >= SPECIAL_TOKENS}

    def encode(self, text: str) -> list[int]:
        """The ids of a text."""
        config = self.config
        text = clean(text.lower() if config["lowercase"] else text, config["normalization"])
        if config["kind"] == "subword":
            return self.pieces.encode(text)
        text = {"lower": text.lower(), "upper": text.upper()}.get(config["only_case"], text)
        tokens = text.split() if config["kind"] == "word" else text
        return [self.id_of.get(token, self.unk) for token in tokens]

    def decode(self, ids: list[int]) -> str:
        """The text of some ids."""
        if self.config["kind"] == "subword":
            text = self.pieces.decode(ids)
        else:
            text = (" " * (self.config["kind"] == "word")).join(self.vocabulary[i] for i in ids)
        return clean(text, self.config["normalization"] and "NFC")


def clean(text: str, normalization: Any) -> str:
    """In this normal form, if any, and with single spaces."""
    text = unicodedata.normalize(normalization, text) if normalization else text
    return " ".join(text.replace("\0", " ").split())


def main() -> None:
    """Writes one line for each line of standard input."""
    parser = argparse.ArgumentParser(description="Translates each line of standard input.")
    parser.add_argument("--beam-size", type=int, default=5, help="1 is greedy decoding")
    parser.add_argument("--length-penalty", type=float, default=1.0)
    args, translator = parser.parse_args(), Translator()
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    for number, line in enumerate(sys.stdin.buffer, 1):
        try:
            with warnings.catch_warnings(record=True) as notes:
                source = line.decode("utf-8-sig").rstrip("\r\n")
                print(translator.translate(source, **vars(args)), flush=True)
        except ValueError as error:
            sys.exit(f"translate.py: error: line {number:,}: {error}")
        for note in notes:
            print(f"translate.py: note: line {number:,}: {note.message}", file=sys.stderr)


if __name__ == "__main__":
    main()
