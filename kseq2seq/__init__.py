"""Recurrent sequence-to-sequence models with attention, for Keras 3 on TensorFlow."""

import os
import sys

# The command imports TensorFlow only if it needs it. Any other program gets all of the package at
# once, so that Keras knows the classes of a saved model.
if [*map(os.path.basename, sys.orig_argv[-len(sys.argv) :][:1])] != ["kseq2seq"]:
    from kseq2seq.common import startup  # noqa: F401  # First, since it imports Keras.

    # isort: split
    from kseq2seq import metrics, plots
    from kseq2seq.common.hypotheses import Hypothesis
    from kseq2seq.common.version import __version__
    from kseq2seq.data.tags import TaggedTokenizer
    from kseq2seq.data.tokenizers import CharacterTokenizer, SubwordTokenizer, WordTokenizer
    from kseq2seq.documents.corpus import Corpus
    from kseq2seq.documents.lines import read_parallel
    from kseq2seq.documents.stream import Mixture, Stream, stream_parallel, stream_table
    from kseq2seq.documents.table import read_table
    from kseq2seq.ensemble import Ensemble
    from kseq2seq.layers.attention import (
        Attention,
        BahdanauAttention,
        LocalAttention,
        LuongAttention,
        MonotonicAttention,
        MultiHeadAttention,
    )
    from kseq2seq.layers.decoder import Decoder
    from kseq2seq.layers.encoder import Encoder
    from kseq2seq.layers.losses import masked_loss
    from kseq2seq.model import Seq2Seq
    from kseq2seq.reports import audit, compare, evaluate, fill, inspect
    from kseq2seq.runs.opening import load
    from kseq2seq.runs.training import train
    from kseq2seq.search.beam import beam_search
    from kseq2seq.search.options import SearchOptions
    from kseq2seq.text.placeholders import Placeholders
    from kseq2seq.training.checkpoint import Checkpoint
    from kseq2seq.training.optimizer import CosineAdamW
    from kseq2seq.training.scheduled_sampling import ScheduledSampling
    from kseq2seq.training.validation import BLEUCallback, MetricCallback

__all__ = [
    "Attention",
    "BLEUCallback",
    "BahdanauAttention",
    "CharacterTokenizer",
    "Checkpoint",
    "Corpus",
    "CosineAdamW",
    "Decoder",
    "Encoder",
    "Ensemble",
    "Hypothesis",
    "LocalAttention",
    "LuongAttention",
    "MetricCallback",
    "Mixture",
    "MonotonicAttention",
    "MultiHeadAttention",
    "Placeholders",
    "ScheduledSampling",
    "SearchOptions",
    "Seq2Seq",
    "Stream",
    "SubwordTokenizer",
    "TaggedTokenizer",
    "WordTokenizer",
    "__version__",
    "audit",
    "beam_search",
    "compare",
    "evaluate",
    "fill",
    "inspect",
    "load",
    "masked_loss",
    "metrics",
    "plots",
    "read_parallel",
    "read_table",
    "stream_parallel",
    "stream_table",
    "train",
]
