"""kseq2seq as its commands translate: text to text, through ONNX Runtime. It does not train."""

import sys
from concurrent.futures import ThreadPoolExecutor

from harness import JOB, serve

from kseq2seq.engines.portable_folder import read_translator

translator, fast = read_translator(JOB["onnx"]), sys.argv[2] == "fast"


def decode(sources, beam_size, length):
    """The model never writes eos, so each output has `length` tokens."""
    texts = [JOB["text_of"][str(ids)] for ids in sources]
    translator.translate(texts, beam_size=beam_size, max_length=length, fast=fast, verbose=False)
    return length


def decode_all(beam_size):
    """A batch on each core, as `translate` does with a large input."""
    with ThreadPoolExecutor(translator.engine.threads) as pool:
        list(pool.map(lambda batch: decode(batch[0], beam_size, batch[1]), JOB["decode"]))
    return sum(len(sources) for sources, _ in JOB["decode"])


serve(None, None, decode, {"beam": lambda: decode_all(5), "greedy": lambda: decode_all(1)})
