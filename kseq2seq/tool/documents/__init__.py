"""Users' files, and the pairs that they hold. Nothing here imports TensorFlow."""
