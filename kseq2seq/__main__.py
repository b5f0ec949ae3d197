"""`python -m kseq2seq`."""

import sys

from kseq2seq.tool.cli import main

if __name__ == "__main__":
    sys.exit(main())
