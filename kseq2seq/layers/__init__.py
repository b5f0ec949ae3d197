"""Encoder, decoder and attention. They see vectors and masks, never text."""

import kseq2seq.common.startup  # noqa: F401  # It imports Keras quietly, and checks the backend.
