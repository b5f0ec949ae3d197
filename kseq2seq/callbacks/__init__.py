"""The Keras callbacks that users pass to `fit`."""
