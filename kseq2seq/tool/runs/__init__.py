"""`train`: a corpus in, a trained model out."""
