"""`kseq2seq serve`."""

import os
from argparse import Namespace
from functools import partial
from pathlib import Path

from kseq2seq.tool.cli.options import search_options, translator_for
from kseq2seq.tool.serving import server


def serve(args: Namespace) -> None:
    name = Path(os.path.abspath(args.model_paths[0])).stem
    options = search_options(args) | {"allow_origin": args.allow_origin}
    server.serve(partial(translator_for, args), name, args.host, args.port, **options)
