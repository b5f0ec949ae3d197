"""The program that is copied into a LiteRT or an ONNX folder, as the one file `translate.py`."""
