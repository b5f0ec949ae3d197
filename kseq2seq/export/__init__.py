"""A model as a folder that runs without kseq2seq."""
