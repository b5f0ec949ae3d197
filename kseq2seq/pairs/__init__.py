"""Pairs of texts: in memory, streamed, and as a training folder keeps them. No TensorFlow."""
