"""Token vectors from the embedding table of a pretrained model on Hugging Face.

Only that model's table and tokenizer are read, to give our embeddings their first values.
"""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable
from itertools import compress, product
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.common.checks import FilePath
from kseq2seq.data.tokenizers import PLACEHOLDERS, Tokenizer, WordTokenizer

_TABLE_NAME = re.compile(
    r"(.*\.)?(embeddings|(word_embeddings|tok_embeddings|embed_tokens|embed_in|shared|wte)\.weight)"
    r"|embedding\.weight"
)
_TEXT_FILE = re.compile(r".*\.(txt|vec|tsv|emb|bin|gz|zip)", re.IGNORECASE)
_WORD_START = "▁"
_LOOSE_BYTE = "\ufffd"  # What a piece decodes to if it holds only a part of a character.
_NO_SAFETENSORS = (
    "has no weights in the safetensors format. Those in a `.bin` file need PyTorch, so they are "
    "not read. Name a copy of the model that has `model.safetensors`, or another model."
)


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
        import huggingface_hub  # noqa: F401
        import safetensors
        import tokenizers
    except ImportError:
        raise ValueError(
            f"Vectors from the model {name} need the `pretrained` extra: "
            'pip install ".[pretrained]" in the clone.'
        ) from None
    folder = Path(name) if Path(name).is_dir() else _download(str(name))
    if not (folder / "tokenizer.json").is_file():
        raise ValueError(f"{name} has no tokenizer.json. Name a folder that holds a model's files.")
    files = _weight_files(folder)
    if not files:
        raise ValueError(f"{name} {_NO_SAFETENSORS}")
    table_name = _table_name(name, files)
    try:
        theirs = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        pieces = _pieces_of_tokens(tokenizer, theirs)
        with safetensors.safe_open(files[table_name], "numpy") as weights:
            table = weights.get_slice(table_name)
            rows = {i: np.float32(table[i : i + 1][0]) for ids in pieces.values() for i in ids}
    except Exception as error:  # The tokenizers package raises the base class itself.
        raise ValueError(f"Cannot read the model {name} ({error}). Name another.") from None
    if not pieces:
        raise ValueError(f"The model {name} knows none of our tokens. Name a multilingual one.")
    if damaged := [index for index, row in rows.items() if not np.isfinite(row).all()]:
        raise ValueError(
            f"The model {name} is damaged: row {min(damaged):,} of its table `{table_name}` holds "
            "NaN or infinity. Name another."
        )
    means = np.array([np.mean([rows[i] for i in ids], axis=0) for ids in pieces.values()])
    return dict(zip(pieces, _reduced(means, initial[list(pieces)]), strict=True))


def _download(name: str) -> Path:
    """The model's folder in the cache, with its tokenizer and the one file that holds its table."""
    from huggingface_hub import HfApi

    hub = HfApi()
    folder = Path(_ask(hub.hf_hub_download, name, "tokenizer.json")).parent
    if not any(map(_TABLE_NAME.fullmatch, _weight_files(folder))):
        files = _ask(hub.get_safetensors_metadata, name).weight_map  # It reads only the headers.
        _ask(hub.hf_hub_download, name, files[_table_name(name, files)])
    return folder


def _ask(request: Callable[..., Any], name: str, *file: str) -> Any:
    """The result of a request to Hugging Face about a model, or an error that gives the cause."""
    from huggingface_hub import errors

    try:
        return request(name, *file)
    except errors.GatedRepoError:
        problem = (
            "is a gated model. Accept its terms on its page at Hugging Face, and then set "
            "HF_TOKEN to your access token."
        )
    except errors.RepositoryNotFoundError:
        problem = (
            "is no file or folder here, and no public model on Hugging Face. Check the name. For "
            "a private model, set HF_TOKEN to your access token."
        )
    except errors.NotASafetensorsRepoError:
        problem = _NO_SAFETENSORS
    except errors.LocalEntryNotFoundError as error:
        problem = (
            "is no file or folder here, and Hugging Face is out of reach or does not serve it "
            f"({error.__cause__ or error}). Check the connection, or name a folder with the model."
        )
    except errors.EntryNotFoundError:
        problem = f"has no {''.join(file) or 'weights'} on Hugging Face. Name a model that has one."
    except Exception as error:  # A broken download raises the errors of the hub's HTTP client.
        problem = f"cannot be downloaded from Hugging Face ({error}). Mend that, and try again."
    raise ValueError(f"{name} {problem}")


def _weight_files(folder: Path) -> dict[str, Path]:
    """For the name of each tensor in the folder, the file that holds it."""
    from safetensors import SafetensorError, safe_open

    files: dict[str, Path] = {}
    for file in sorted(folder.glob("*.safetensors")):
        try:
            with safe_open(file, "numpy") as weights:
                files |= dict.fromkeys(weights.keys(), file)
        except SafetensorError as error:
            raise ValueError(
                f"Cannot read the model's file {file} ({error}). Download it again."
            ) from None
    return files


def _table_name(model: FilePath, tensors: Iterable[str]) -> str:
    """The name of the table of token vectors. Of several, the shortest is the main one."""
    names = sorted(tensors, key=lambda name: (len(name), name))
    table = next(filter(_TABLE_NAME.fullmatch, names), None)
    if table is None:
        raise ValueError(
            f"{model} has no table of token vectors under a name that we know, such as "
            f"`word_embeddings.weight`. Its tensors include {', '.join(names[:5])}. Name another "
            "model, or a folder in which the table is saved under that name."
        )
    return table


def _pieces_of_tokens(ours: Tokenizer, theirs: Any) -> dict[int, list[int]]:
    """For each of our ids, the pretrained model's ids for the same text, if it knows that text."""
    if hasattr(theirs, "compile"):  # From version 1 of `tokenizers`, only the result can encode.
        theirs = theirs.compile()
    unknown = {theirs.token_to_id("<unk>"), theirs.token_to_id("[UNK]")}
    found = {}
    for index, token in enumerate(ours.vocabulary[ours.first_text_id :], ours.first_text_id):
        starts_word = isinstance(ours, WordTokenizer) or token.startswith(_WORD_START)
        text = unicodedata.normalize("NFC", token.removeprefix(_WORD_START)).strip()
        ids = _pieces(theirs, text, starts_word) if text.strip(PLACEHOLDERS) else []
        # A byte-level model can spell anything, but loose bytes say nothing of the meaning.
        spelled = "".join(theirs.decode([i]) for i in ids).replace(_LOOSE_BYTE, "").strip()
        if ids and not unknown.intersection(ids) and 2 * len(spelled) >= len(text):
            found[index] = ids
    return found


def _pieces(theirs: Any, text: str, starts_word: bool) -> list[int]:
    """The ids that their tokenizer gives to a text, at the start of a word or inside one.

    A tokenizer takes any text for the start of a sentence. So we put a character before the text,
    with a space if it starts a word, and drop that character's ids from the result. A character
    that merges with the text is of no use, and the next one is tried. A text that cannot continue
    any word is read as the start of one.
    """

    def encode(text: str) -> list[int]:
        encoding = theirs.encode(text, add_special_tokens=False)
        return list(compress(encoding.ids, encoding.attention_mask))  # Without any padding.

    gaps = [" "] if starts_word else ["", " "]
    for gap, character in product(gaps, string.digits + string.ascii_lowercase):
        before, both = encode(character), encode(character + gap + text)
        if len(both) > len(before) and both[: len(before)] == before:
            return both[len(before) :]
    return []


def _reduced(vectors: np.ndarray, initial: np.ndarray) -> np.ndarray:
    """The vectors' principal components, as many as `initial` is wide, scaled to length 1."""
    centred = vectors - vectors.mean(axis=0)
    count = min(initial.shape[1], len(vectors) - 1, vectors.shape[1])
    _, directions = np.linalg.eigh(centred.T @ centred)  # By rising variance.
    components = _unit(centred @ directions[:, ::-1][:, :count])
    return _unit(np.hstack([components * (count / initial.shape[1]) ** 0.5, initial[:, count:]]))


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
