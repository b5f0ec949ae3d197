"""Matplotlib figures. Keep one with `figure.savefig("name.png")`; no screen is needed."""

import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.ticker import LogFormatter, MaxNLocator

from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.metrics import LengthBin

_PLACEHOLDER_FONT = "Last Resort High-Efficiency"
"""Its boxes spare a warning for each missing glyph. Matplotlib has it from version 3.11."""


def attention(hypothesis: Hypothesis) -> Figure:
    """A heat map: for each output token, a row of its weights on the source's tokens."""
    weights = getattr(hypothesis, "attention", None)
    if weights is None or hypothesis.source_tokens is None:
        raise ValueError(
            "`hypothesis` must be one Hypothesis with attention, such as "
            "`model.search([text], return_attention=True)[0][0]`."
        )
    if not hypothesis.tokens:
        raise ValueError("The source is blank, so there is no attention to draw.")
    columns, rows = ([*map(_label, x)] for x in (hypothesis.source_tokens, hypothesis.tokens))
    cell = min(0.32, 30 / max(len(columns), len(rows)))
    figure = Figure((2.6 + cell * len(columns), 1.6 + cell * len(rows)), layout="compressed")
    axes = figure.subplots()
    image = axes.imshow(weights, cmap="Blues", vmin=0, vmax=1)
    style: Any = _literal(columns + rows) | {"fontsize": 32 * cell}
    has_long_labels = any(len(label) > 2 for label in columns[:-1])
    slant = {"rotation": 45, "ha": "left", "rotation_mode": "anchor"} if has_long_labels else {}
    axes.xaxis.tick_top()
    axes.xaxis.set_label_position("top")
    axes.set_xticks(range(len(columns)), columns, **style | slant)
    axes.set_yticks(range(len(rows)), rows, **style)
    axes.set(xlabel="source", ylabel="output")
    figure.colorbar(image, label="attention weight")
    return figure


def history(history: Any, *, best_epoch: int | None = None) -> Figure:
    """Learning curves, a panel for each metric, from what `fit` returns or its `.history`.

    A dashed line marks `best_epoch`, which counts from 1.
    """
    logs = getattr(history, "history", history)
    if not (isinstance(logs, Mapping) and logs):
        raise ValueError("`history` must be what `fit` returns, after at least one epoch.")
    epochs = [epoch + 1 for epoch in getattr(history, "epoch", [])]
    names = list(dict.fromkeys(key.removeprefix("val_") for key in logs))
    # Fixed margins, since an automatic layout doubles the time, and `train` draws every epoch.
    figure, margin = Figure((3.6 * len(names), 3)), 0.17 / len(names)
    figure.subplots_adjust(left=margin, right=1 - margin / 4, bottom=0.16, top=0.9, wspace=0.25)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for key, label, color in ((name, "training", "C0"), (f"val_{name}", "validation", "C1")):
            if key in logs:
                count = len(logs[key])
                every = len(epochs) // count  # Above 1 with a `validation_freq`.
                steps = epochs[every - 1 :: every][:count] if every else range(1, count + 1)
                axes.plot(steps, logs[key], ".-", label=label, color=color)
        if best_epoch is not None:
            axes.axvline(best_epoch, color="0.4", linestyle="--", label=f"best: epoch {best_epoch}")
        axes.set_title(name.replace("_", " "), **_literal([name]))
        axes.set(xlabel="epoch", yscale="log" if name == "perplexity" else "linear")
        if name == "perplexity":
            axes.yaxis.set_major_formatter(LogFormatter())
            axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.5)))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        axes.legend()
    return figure


def by_length(models: Mapping[str, Sequence[LengthBin]], *, metric: str = "BLEU") -> Figure:
    """A line for each model, from its name and its `metrics.by_length`."""
    if not (isinstance(models, Mapping) and models):
        raise ValueError("`models` must map each model's name to its `metrics.by_length(...)`.")
    figure = Figure((5.5, 3.6), layout="constrained")
    axes, style = figure.subplots(), _literal([*models, metric])
    ticks: dict[float, str] = {}
    lines = []
    for bins in models.values():
        middles = [(b.shortest + b.longest) / 2 for b in bins]
        spans = (f"{a}–{b}" if a < b else f"{a}" for a, b, *_ in bins)
        ticks.update(zip(middles, spans, strict=True))
        lines += axes.plot(middles, [b.score for b in bins], "o-")
    for text in axes.legend(lines, list(models)).get_texts():
        text.set(**style)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlabel("source length")
    axes.set_ylabel(metric, **style)
    axes.grid(alpha=0.3)
    return figure


def _label(token: str) -> str:
    """A token as it can be read: a space is shown, and a loose Hangul letter stands alone."""

    def standing(character: str) -> str:
        script, _, letter = unicodedata.name(character, "").partition("SEONG ")
        with suppress(KeyError):
            if script.startswith("HANGUL"):
                return unicodedata.lookup(f"HANGUL LETTER {letter}")
        return character

    return "".join(map(standing, unicodedata.normalize("NFC", token))).replace(" ", "␣")


def _literal(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties under which these texts are drawn as they are, in fonts that have them."""
    families = list(rcParams["font.family"])
    missing = set(map(ord, "".join(texts))) - _characters(
        font_manager.findfont(font_manager.FontProperties())
    )
    # The system is asked, since Matplotlib's own list is not renewed when a font is installed.
    for path in sorted(font_manager.findSystemFonts() if missing else [], key=_preference):
        if missing and missing & _characters(path):
            font_manager.fontManager.addfont(path)
            families.append(FT2Font(path).family_name)
            missing -= _characters(path)
    if missing:
        warnings.warn(
            f"No installed font has {''.join(map(chr, sorted(missing)[:5]))!r}, so the plot shows "
            "boxes. For Hangul, install NanumGothic (`sudo apt install fonts-nanum`); for other "
            "scripts, a Noto font.",
            stacklevel=3,
        )
        if _PLACEHOLDER_FONT in font_manager.get_font_names():
            families.append(_PLACEHOLDER_FONT)
    return {"fontfamily": families, "parse_math": False, "usetex": False}


def _preference(path: str) -> tuple[bool, int, str]:
    """Plain sans-serif faces first."""
    return not any(word in path for word in ("Gothic", "Sans")), len(path), path


@cache
def _characters(path: str) -> frozenset[int]:
    with suppress(RuntimeError, OSError):
        font = FT2Font(path)
        if font.scalable:
            return frozenset(font.get_charmap())
    return frozenset()
