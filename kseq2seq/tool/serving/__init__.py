"""`kseq2seq serve`: a model behind HTTP, with a page for trying it."""
