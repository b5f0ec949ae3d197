"""Writes api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
from pathlib import Path

import kseq2seq as ks

# The page lists these methods and properties. The others serve Keras or the package itself.
MEMBERS = {
    "a model": """encoder decoder source_embedding target_embedding summary load_embeddings compile
        dataset fit evaluate objective train_step test_step predict translate search sample score
        encode beam_steps notices has_attention training_pairs has_trained_on save export""",
    "a layer": "call step prepare initial_state score",
    "a tokenizer": "train around vocabulary vocabulary_size tags tokenize detokenize to_tokens",
    "a corpus or a stream": "has_tags swap select without sample filled split references chunks",
    "the others": """confidence for_names for_letters protect probability_at
        exclude_from_weight_decay""",
}
LISTED = {name for names in MEMBERS.values() for name in names.split()}
HELPERS = re.compile(r"_.*|is_bleu_blind|rows_by_bin")


def signature(value):
    """Without types, which the source has."""
    if inspect.isclass(value) and inspect.isfunction(value.__init__):
        value = value.__init__  # Early Python 3.11 prefers Keras's `__new__` to an inherited one.
    parameters = inspect.signature(value).parameters.values()
    hidden = ("self", "cls", "translator")  # A model hands `export` its translator.
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in hidden]
    return re.sub(r"<[a-z -]*function (\S+)( at \w+)?>", r"\1", str(inspect.Signature(bare)))


def markdown(docstring):
    text = inspect.cleandoc(docstring)
    text = re.sub(r"(?m)^>>>.*(\n.+)*", r"```pycon\n\g<0>\n```", text)
    text = re.sub(r"(?m)^Args:\n", "", text.replace("\nAttributes:\n", "\nAttributes:\n\n"))
    return re.sub(r"(?m)^    (\**\w+): ", r"- `\1`: ", text).replace("\n        ", "\n  ")


def entries(name, value, level, seen):
    """A heading and a text for the value, and for each of its members that is not shown yet."""
    is_property = isinstance(value, property)
    yield f"{'#' * level} `{name}{'' if is_property else signature(value)}`"
    yield markdown(value.__doc__)
    for base in value.__mro__ if inspect.isclass(value) else ():
        if not base.__module__.startswith("kseq2seq") or base in seen:
            continue
        seen.add(base)
        if base is not value and base.__name__ in ("Tokenizer", "Translator"):
            yield markdown(base.__doc__)
        for member, raw in vars(base).items():
            raw = getattr(raw, "__func__", raw)
            is_code = inspect.isfunction(raw) or isinstance(raw, property)
            if is_code and raw.__doc__ and member in LISTED:
                yield from entries(f".{member}", raw, level + 1, seen)


def page():
    public = {name: getattr(ks, name) for name in ks.__all__ if callable(getattr(ks, name))}
    first = {"Seq2Seq": public["Seq2Seq"]}
    modules = {"kseq2seq": first | public}
    for module in (ks.metrics, ks.plots):
        own = {n: v for n, v in vars(module).items() if inspect.getmodule(v) is module}
        modules[module.__name__] = {n: v for n, v in own.items() if not HELPERS.fullmatch(n)}
    parts = [
        "# API reference",
        "`python docs/make_api.py` writes this page from the docstrings. A method that several "
        "classes\nshare stands under the first.",
    ]
    seen = set()
    for title, values in modules.items():
        parts.append(f"## `{title}`")
        parts += [part for name, value in values.items() for part in entries(name, value, 3, seen)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), encoding="utf-8")
