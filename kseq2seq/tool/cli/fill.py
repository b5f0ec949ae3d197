"""`kseq2seq fill`."""

import sys
from argparse import Namespace

from kseq2seq.tool.cli.options import search_options, translator_for
from kseq2seq.tool.cli.reading import layout_of
from kseq2seq.tool.reports import filling


def fill(args: Namespace) -> None:
    options = search_options(args) | layout_of(args)
    names = "renew", "words", "variants", "min_confidence", "only_new", "review", "swap", "encoding"
    options |= {name: getattr(args, name) for name in names}
    model = translator_for(args) if args.model_paths[1:] else args.model_paths[0]
    counts = filling.fill(model, args.document, args.out, **options)
    said = f"Filled {counts['filled']:,} of {sum(counts.values()):,} blanks"
    if args.out == "-":
        print(f"{said}.", file=sys.stderr)
    else:
        print(f"{said}, and wrote {args.out}.")
