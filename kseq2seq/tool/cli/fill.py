"""`kseq2seq fill`."""

from argparse import Namespace

from kseq2seq.tool.cli.options import search_options, translator_for
from kseq2seq.tool.cli.reading import layout_of
from kseq2seq.tool.reports import filling


def fill(args: Namespace) -> None:
    options = search_options(args) | layout_of(args)
    names = "renew", "words", "variants", "review", "swap", "encoding"
    options |= {name: getattr(args, name) for name in names}
    counts = filling.fill(translator_for(args), args.document, args.out, **options)
    print(f"Filled {counts['filled']:,} of {sum(counts.values()):,} blanks, and wrote {args.out}.")
