"""`kseq2seq audit`."""

from argparse import Namespace

from kseq2seq.tool.cli.printing import beside_baselines, note
from kseq2seq.tool.cli.reading import read_pairs
from kseq2seq.tool.cli.train import training_arguments
from kseq2seq.tool.reports import auditing
from kseq2seq.tool.reports.findings import REASONS


def audit(args: Namespace) -> None:
    report = auditing.audit(read_pairs(args.pairs, args), args.out, **training_arguments(args))
    note(*report["notices"])
    score = beside_baselines(report["score"], report["baselines"])
    print("{}  {}  95%: {:.1f} to {:.1f}".format(report["metric"], score, *report["interval"]))
    print(f"{args.out} lists these rows:")
    for reason, count in report["listed"].items():
        print(f"{count:7,} {REASONS[reason]}.")
