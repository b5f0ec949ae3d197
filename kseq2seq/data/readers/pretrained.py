"""Token vectors from the embedding table of a pretrained model on Hugging Face.

Only its table and its tokenizer are read. Nothing of the model is kept but our own first vectors.
"""

import re
import unicodedata
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.checks import FilePath
from kseq2seq.data.tokenizers import PLACEHOLDERS, Tokenizer, WordTokenizer

_FILES = ("tokenizer.json", "model.safetensors")
_TABLE_NAME = re.compile(r"(.*\.)?((word_embeddings|embed_tokens|shared|wte)\.weight|embeddings)")
_TEXT_FILE = re.compile(r".*\.(txt|vec|tsv|emb|bin|gz|zip)", re.IGNORECASE)
_WORD_START = "▁"


def is_pretrained_model(name: FilePath) -> bool:
    """Whether this is a folder or a name such as `owner/model`, and not a text file of vectors."""
    if Path(name).exists():
        return Path(name).is_dir()
    is_name = isinstance(name, str) and re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name)
    return bool(is_name) and not _TEXT_FILE.fullmatch(str(name))


def pretrained_vectors(
    name: FilePath, tokenizer: Tokenizer, initial: np.ndarray
) -> dict[int, np.ndarray]:
    """A vector of length 1 for each of our ids whose token the pretrained model can spell.

    `initial` is our random table, `[vocabulary, width]`. It fills any columns that are left over.
    """
    try:
        import safetensors
        import tokenizers
    except ImportError:
        raise ValueError(
            f"Vectors from the model {name} need the `pretrained` extra: "
            'pip install ".[pretrained]" in the clone.'
        ) from None
    tokenizer_file, weights_file = (_find(name, file) for file in _FILES)
    try:
        pieces = _pieces_of_tokens(tokenizer, tokenizers.Tokenizer.from_file(tokenizer_file))
        with safetensors.safe_open(weights_file, "numpy") as weights:
            names = sorted(filter(_TABLE_NAME.fullmatch, weights.keys()), key=len)
            table = weights.get_slice(names[0]) if names else None
            if table is None:
                raise ValueError("it has no table of word embeddings")
            rows = {i: np.float32(table[i : i + 1][0]) for ids in pieces.values() for i in ids}
    except Exception as error:  # The tokenizers package raises the base class itself.
        raise ValueError(f"Cannot read the model {name} ({error}). Name another.") from None
    if not pieces:
        raise ValueError(f"The model {name} knows none of our tokens. Name a multilingual one.")
    means = np.array([np.mean([rows[i] for i in ids], axis=0) for ids in pieces.values()])
    return dict(zip(pieces, _reduced(means, initial[list(pieces)]), strict=True))


def _find(name: FilePath, file: str) -> str:
    """The path of one of the model's files, which is downloaded once if it has to be."""
    if Path(name).is_dir():
        if not Path(name, file).is_file():
            raise ValueError(
                f"{name} has no {file}. A model's folder needs {' and '.join(_FILES)}."
            )
        return str(Path(name, file))
    try:
        from huggingface_hub import hf_hub_download

        return hf_hub_download(str(name), file)
    except Exception as error:  # Its errors differ with its version and its HTTP client.
        raise ValueError(
            f"{name} is no file or folder here, and its {file} cannot be downloaded from Hugging "
            f"Face ({type(error).__name__}). Check the name and the connection, or name a folder "
            f"that holds {' and '.join(_FILES)}."
        ) from None


def _pieces_of_tokens(ours: Tokenizer, theirs: Any) -> dict[int, list[int]]:
    """For each of our ids, the pretrained model's ids for the same text, if it knows them all."""
    inner_mark = getattr(theirs.model, "continuing_subword_prefix", None) or ""
    if hasattr(theirs, "compile"):  # From version 1 of `tokenizers`, only the result can encode.
        theirs = theirs.compile()
    unknown = {None, theirs.token_to_id("<unk>"), theirs.token_to_id("[UNK]")}

    def split_word(text: str) -> list[Any]:
        encoding = theirs.encode(" " + text, add_special_tokens=False)
        return list(compress(encoding.ids, encoding.attention_mask))

    def split_inside_of_word(text: str) -> list[Any]:
        """By the longest pieces, since `encode` would take the text for the start of a word."""
        for end in range(len(text), 0, -1):
            for piece in (text[:end], text[:end].lower()):
                if (index := theirs.token_to_id(inner_mark + piece)) is not None:
                    return [index, *split_inside_of_word(text[end:])]
        return split_word(text) if text else []

    found = {}
    for index, token in enumerate(ours.vocabulary[ours.first_text_id :], ours.first_text_id):
        starts_word = isinstance(ours, WordTokenizer) or token.startswith(_WORD_START)
        text = unicodedata.normalize("NFC", token.removeprefix(_WORD_START)).strip()
        ids = (split_word if starts_word else split_inside_of_word)(text)
        if text.strip(PLACEHOLDERS) and ids and not unknown.intersection(ids):
            found[index] = ids
    return found


def _reduced(vectors: np.ndarray, initial: np.ndarray) -> np.ndarray:
    """The vectors' principal components, as many as `initial` is wide, scaled to length 1."""
    centred = vectors - vectors.mean(axis=0)
    count = min(initial.shape[1], len(vectors) - 1, vectors.shape[1])
    _, directions = np.linalg.eigh(centred.T @ centred)  # By rising variance.
    components = _unit(centred @ directions[:, ::-1][:, :count])
    return _unit(np.hstack([components * (count / initial.shape[1]) ** 0.5, initial[:, count:]]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
