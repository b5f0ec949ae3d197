"""From files of text to batches of ids."""

import kseq2seq.common.startup  # noqa: F401  # It imports Keras quietly, and checks the backend.
