"""`kseq2seq compare`."""

import json
from argparse import Namespace

from kseq2seq.tool.cli.options import search_options
from kseq2seq.tool.cli.printing import note, print_table
from kseq2seq.tool.cli.reading import read_pairs
from kseq2seq.tool.reports import comparison


def compare(args: Namespace) -> None:
    corpus, options = read_pairs(args.pairs, args), search_options(args)
    report = comparison.compare(args.first, args.second, corpus, tokenize=args.tokenize, **options)
    if args.json:
        print(json.dumps(report))
        return
    print(f"A is {args.first}, and B is {args.second}.\n")
    settings = {name: f"A {a!r}, B {b!r}" for name, (a, b) in report["settings"].items()}
    print_table(settings or {"settings": "the same"})
    print()
    line = (
        "A {first:6.2f}  B {second:6.2f}  A − B {difference:+6.2f}  "
        "(95% interval {interval[0]:+.2f} to {interval[1]:+.2f}, p = {p_value:.3f})"
    )
    print_table({name: line.format(**result) for name, result in report["metrics"].items()})
    print(f"\n{report['different outputs']:,} of {report['sources']:,} outputs differ.")
    for row in report["outputs"]:
        print(f"\nsource     {row['source']!r}\nreference  {row['reference']!r}")
        for name, output, chrf in zip("AB", row["outputs"], row["chrf"], strict=True):
            print(f"{name:11}{output!r} (chrF {chrf:.0f})")
    note(*report["notices"])
