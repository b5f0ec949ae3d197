"""Training on text: the run and its loop, the compiled step, precision, and distribution."""
