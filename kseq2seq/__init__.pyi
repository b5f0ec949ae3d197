from . import metrics, plots
from .common.hypotheses import Hypothesis
from .common.version import __version__
from .data.tags import TaggedTokenizer
from .data.tokenizers import CharacterTokenizer, SubwordTokenizer, WordTokenizer
from .ensemble import Ensemble
from .layers.attention import (
    Attention,
    BahdanauAttention,
    LocalAttention,
    LuongAttention,
    MonotonicAttention,
    MultiHeadAttention,
)
from .layers.decoder import Decoder
from .layers.encoder import Encoder
from .layers.losses import masked_loss
from .model import Seq2Seq
from .pairs.corpus import Corpus
from .pairs.stream import Mixture, Stream
from .search.beam import beam_search
from .search.options import SearchOptions
from .text.placeholders import Placeholders
from .tool.documents.lines import read_parallel
from .tool.documents.shards import stream_parallel, stream_table
from .tool.documents.table import read_table
from .tool.reports.auditing import audit
from .tool.reports.comparison import compare
from .tool.reports.evaluation import evaluate
from .tool.reports.filling import fill
from .tool.reports.inspection import inspect
from .tool.runs.loading import load
from .tool.runs.training import train
from .training.checkpoint import Checkpoint
from .training.optimizer import CosineAdamW
from .training.scheduled_sampling import ScheduledSampling
from .training.validation import BLEUCallback, MetricCallback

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
