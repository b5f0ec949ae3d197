"""What `inspect`, `evaluate` and `compare` report, and what `fill` writes."""

from kseq2seq.reports.auditing import audit
from kseq2seq.reports.comparison import compare
from kseq2seq.reports.evaluation import evaluate
from kseq2seq.reports.filling import fill
from kseq2seq.reports.inspection import inspect

__all__ = ["audit", "compare", "evaluate", "fill", "inspect"]
