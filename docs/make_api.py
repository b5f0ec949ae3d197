"""Writes api.md from the docstrings: `python docs/make_api.py`."""

import inspect
import re
from pathlib import Path

import kseq2seq as ks

INTERNAL = re.compile(
    r"_.*|on_.*|build|compute_mask|(get|from)_config|.*compile_config|compile_from_config|"
    r"make_.*|distribute_strategy|whole_history|note_lengths|unseen_.*|extended|"
    r"choose_monitor|has_diverged|use_scheduled_sampling|of|traced|constraints|is_bleu_blind|"
    r"untagged|placeholder_ids|with_tags_of|resource|hide|also_knowing|keep_private_all_but|"
    r"translate_with_cuts"
)


def signature(value):
    """Without types, which the source has."""
    if inspect.isclass(value) and inspect.isfunction(value.__init__):
        value = value.__init__  # Early Python 3.11 prefers Keras's `__new__` to an inherited one.
    parameters = inspect.signature(value).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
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
            if is_code and raw.__doc__ and not INTERNAL.fullmatch(member):
                yield from entries(f".{member}", raw, level + 1, seen)


def page():
    public = {name: getattr(ks, name) for name in ks.__all__ if callable(getattr(ks, name))}
    first = {"Seq2Seq": public["Seq2Seq"]}
    modules = {"kseq2seq": first | public}
    for module in (ks.metrics, ks.plots):
        own = {n: v for n, v in vars(module).items() if inspect.getmodule(v) is module}
        modules[module.__name__] = {n: v for n, v in own.items() if not INTERNAL.fullmatch(n)}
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
