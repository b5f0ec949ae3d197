"""What `inspect`, `evaluate` and `compare` report."""

from kseq2seq.reports.comparison import compare
from kseq2seq.reports.evaluation import evaluate
from kseq2seq.reports.inspection import inspect

__all__ = ["compare", "evaluate", "inspect"]
