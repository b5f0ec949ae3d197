"""What runs a model's weights for the translator: Keras, ONNX Runtime or LiteRT."""
