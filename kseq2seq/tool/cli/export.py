"""`kseq2seq export`."""

from argparse import Namespace

from kseq2seq.export.exporter import export as write_export
from kseq2seq.tool.cli.options import search_options, translator_for
from kseq2seq.tool.cli.printing import note


def export(args: Namespace) -> None:
    options = search_options(args)
    model = translator_for(args)
    write_export(model, args.directory, args.format, verbose=False, int8=args.int8, **options)
    if word_list := model.word_list:
        note(
            f"The export holds {len(word_list.words):,} words of --target-text, as plain text: "
            "all those of a list, and the common ones of running text."
        )
    print(args.directory)
