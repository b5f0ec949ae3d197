"""The command line: arguments and printing. Results go to standard output, the rest to error."""

import os
import signal
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any

from kseq2seq.tool.cli import process
from kseq2seq.tool.cli.arguments import parse
from kseq2seq.tool.cli.printing import with_flags

_MODULES = {"inspect": "train", "score": "evaluate"}
"""Any other command has a module of its own name."""


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status.

    Without `argv` this is the program itself, which reads `sys.argv` and sets up its process.
    """
    args = parse(argv)
    if argv is None:
        process.prepare(args.command)
    # Only this command's module is imported, since some of the others take seconds.
    module = import_module(f"{__name__}.{_MODULES.get(args.command, args.command)}")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = partial(_show_warning, args)
            getattr(module, args.command)(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # For Python's last flush.
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (ValueError, OSError) as error:
        print(f"kseq2seq: error: {with_flags(str(error), vars(args))}", file=sys.stderr)
        return 1
    return 0


def _show_warning(args: Namespace, message: Any, *_: Any, **__: Any) -> None:
    print(f"kseq2seq: note: {with_flags(str(message), vars(args))}", file=sys.stderr)
