"""From texts to ranked outputs, over any engine. Nothing here needs TensorFlow."""
