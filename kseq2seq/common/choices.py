"""The values that flags may take. They stand apart, so that `--help` needs no TensorFlow."""

MAX_LENGTH = 1024
"""The most tokens in a source or a target, anywhere."""

CELLS = ("lstm", "gru", "rnn")
ATTENTIONS = (
    "multi-head",
    "monotonic",
    "bahdanau",
    "dot",
    "general",
    "concat",
    "local-m",
    "local-p",
)
TOKENIZERS = ("subword", "word", "character")
PRECISIONS = ("auto", "float32", "mixed_bfloat16")
PRESETS = ("translation", "translation-best", "words", "g2p", "sequence", "dialogue")
FORMATS = ("tf_saved_model", "litert", "onnx", "web")
METRICS = ("bleu", "chrf", "sequence_error_rate", "token_error_rate")
BLEU_TOKENIZERS = ("13a", "intl", "char", "zh", "none", "ja-mecab", "ko-mecab")
