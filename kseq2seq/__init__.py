"""Recurrent sequence-to-sequence models with attention, for Keras 3 on TensorFlow.

`__init__.pyi` lists the public names. Each is imported when it is first used, so a program that
only translates, fills or scores never waits for TensorFlow.
"""

import lazy_loader

from kseq2seq.common.registration import register_with_keras

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
register_with_keras(__all__)
