"""Training on text: the run and its loop, the compiled step, precision, and distribution."""

import kseq2seq.common.startup  # noqa: F401  # It imports Keras quietly, and checks the backend.
