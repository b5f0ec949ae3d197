"""Translates standard input with a LiteRT export, greedily and without TensorFlow.

kseq2seq export run lite --format litert --int8
pip install ai-edge-litert sentencepiece
python litert_greedy.py lite < sentences.txt
"""

import json
import math
import sys
import unicodedata
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from sentencepiece import SentencePieceProcessor


class Translator:
    def __init__(self, folder):
        self.text = json.loads(Path(folder, "text.json").read_text("utf-8"))
        self.pieces = {
            side: SentencePieceProcessor(str(Path(folder, f"{side}.model")))
            for side in ("source", "target")
            if self.text[side]["kind"] == "subword"
        }
        self.id_of = {
            token: i for i, token in enumerate(self.text["source"]["vocabulary"]) if i > 3
        }
        interpreter = Interpreter(str(Path(folder, "model.tflite")))
        self.encode, self.step = map(interpreter.get_signature_runner, ("encode", "step"))

    def translate(self, line):
        ids, eos = self.tokenize(line), self.text["eos"]
        if not ids:
            return ""
        if len(ids) > self.text["max_source_length"]:
            raise ValueError(f"{line[:30]!r}… is too long. Split it into sentences.")
        tensors, written = self.encode(ids=np.int32([[*ids, eos]])), [self.text["sos"]]
        limit = math.ceil((len(ids) + 1) * self.text["length_ratio"]) + self.text["length_slack"]
        while written[-1] != eos and len(written) <= limit:
            tensors |= self.step(token=np.int32(written[-1:]), **tensors)
            [log_probs] = tensors.pop("log_probs")
            log_probs[self.text["unwritable"] + [eos] * (len(written) == 1)] = -np.inf
            written.append(int(log_probs.argmax()))
        return self.detokenize([i for i in written[1:] if i != eos])

    def tokenize(self, line):
        source = self.text["source"]
        line = " ".join((line.lower() if source["lowercase"] else line).split())
        if source["normalization"]:
            line = unicodedata.normalize(source["normalization"], line)
        if "source" in self.pieces:
            return self.pieces["source"].encode(line)
        line = {"lower": line.lower(), "upper": line.upper()}.get(source.get("only_case"), line)
        tokens = line.split() if source["kind"] == "word" else line
        return [self.id_of.get(token, self.text["unk"]) for token in tokens]

    def detokenize(self, ids):
        target = self.text["target"]
        if "target" in self.pieces:
            line = self.pieces["target"].decode(ids)
        else:
            line = (" " * (target["kind"] == "word")).join(target["vocabulary"][i] for i in ids)
        line = " ".join(line.split())
        return unicodedata.normalize("NFC", line) if target["normalization"] else line


if __name__ == "__main__":
    translator = Translator(sys.argv[1])
    for line in sys.stdin:
        print(translator.translate(line), flush=True)
