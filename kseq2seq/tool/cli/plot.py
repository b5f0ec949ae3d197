"""`kseq2seq plot`."""

from argparse import Namespace
from pathlib import Path

from kseq2seq import plots
from kseq2seq.common import checks
from kseq2seq.common.writing import OutputKind, replacing
from kseq2seq.tool.cli.options import search_options, translator_for

_PLOT = OutputKind("a plot", b"Drawn by kseq2seq")


def plot(args: Namespace) -> None:
    checks.reject_if_given("a plot shows the best output.", n_best=args.n_best)
    out = Path(args.out) if Path(args.out).suffix else Path(f"{args.out}.png")
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"`out` is {out}; its name must end in .png, .svg or .pdf.")
    [[best]] = translator_for(args).search(
        [args.text], return_attention=True, **search_options(args)
    )
    figure, metadata = plots.attention(best), {"Creator": _PLOT.mark.decode()}
    with replacing(out, _PLOT) as scratch:
        figure.savefig(scratch, dpi=150, bbox_inches="tight", metadata=metadata)
    print(best.text)
