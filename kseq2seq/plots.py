"""Matplotlib figures. Keep one with `figure.savefig("name.png")`; no screen is needed."""

import unicodedata
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.patches import Patch
from matplotlib.ticker import LogFormatter, MaxNLocator

from kseq2seq.common import checks
from kseq2seq.common.hypotheses import BeamStep, Hypothesis
from kseq2seq.metrics import LengthBin

_PLACEHOLDER_FONT = "Last Resort High-Efficiency"
"""Its boxes spare a warning for each missing glyph. Matplotlib has it from version 3.11."""

_BEAM_COLORS = {"live": "#d6e6f7", "ended": "#d5efcf", "dropped": "#f2f2f2"}


def attention(hypothesis: Hypothesis | Mapping[str, Hypothesis], *, ax: Any = None) -> Figure:
    """A heat map: for each output token, a row of its weights on the source's tokens.

    Args:
        hypothesis: One with attention; or several by name, which are drawn side by side.
        ax: Matplotlib's axes to draw on, one for each hypothesis.
    """
    named = hypothesis if isinstance(hypothesis, Mapping) else {"": hypothesis}
    if not named or any(getattr(each, "attention", None) is None for each in named.values()):
        raise ValueError(
            "`hypothesis` must be a Hypothesis with attention, or a dictionary of them, such as "
            "`model.search([text], return_attention=True)[0][0]`."
        )
    if not all(each.tokens for each in named.values()):
        raise ValueError("The source is blank, so there is no attention to draw.")
    width = sum(len(each.source_tokens or ()) for each in named.values())
    height = max(len(each.tokens) for each in named.values())
    cell = min(0.32, 30 / max(width, height))  # In inches.
    if ax is None:
        size = 1.4 + 1.2 * len(named) + cell * width, 1.6 + cell * height
        ax = Figure(size, layout="compressed").subplots(1, len(named))
    panels = list(np.ravel(ax))
    checks.same_length(hypothesis=named, ax=panels)
    for axes, (name, each) in zip(panels, named.items(), strict=True):
        columns, rows = ([*map(_label, x)] for x in (each.source_tokens or (), each.tokens))
        aspect = "equal" if len(named) == 1 else "auto"  # Several maps are equally high.
        image = axes.imshow(each.attention, cmap="Blues", vmin=0, vmax=1, aspect=aspect)
        style: Any = _literal([*columns, *rows, name]) | {"fontsize": 32 * cell}
        has_long_labels = any(len(label) > 2 for label in columns[:-1])
        slant = {"rotation": 45, "ha": "left", "rotation_mode": "anchor"} if has_long_labels else {}
        axes.xaxis.tick_top()
        axes.xaxis.set_label_position("top")
        axes.set_xticks(range(len(columns)), columns, **style | slant)
        axes.set_yticks(range(len(rows)), rows, **style)
        axes.set(xlabel="source", ylabel="output")
        axes.set_title(name, **style | {"fontsize": "large"})
    axes.figure.colorbar(image, ax=panels, label="attention weight")
    return axes.get_figure(root=True)


def history(history: Any, *, best_epoch: int | None = None, ax: Any = None) -> Figure:
    """Learning curves, with a panel for each metric.

    Args:
        history: What `fit` returns, or its `.history`; or several by name. Each of those gets a
            colour, with a dotted line for training and a solid one for validation.
        best_epoch: A dashed line marks this epoch, which counts from 1.
        ax: Matplotlib's axes to draw on. They take the first metrics, beginning with the loss.
    """
    is_several = isinstance(history, Mapping) and any(map(_curves, history.values()))
    runs = {
        name: _curves(each) for name, each in (history if is_several else {"": history}).items()
    }
    if not all(runs.values()):
        raise ValueError("`history` must be what `fit` returns, after at least one epoch.")
    metrics = list(dict.fromkeys(key.removeprefix("val_") for run in runs.values() for key in run))
    metrics.sort(key=lambda metric: metric != "loss")
    shares_legend = is_several and ax is None
    if ax is None:
        # Fixed margins, since an automatic layout doubles the time, and `train` draws every epoch.
        height, bottom = (3.7, 0.29) if shares_legend else (3, 0.16)
        figure, margin = Figure((3.6 * len(metrics), height)), 0.17 / len(metrics)
        figure.subplots_adjust(margin, bottom, right=1 - margin / 4, top=0.9, wspace=0.25)
        ax = figure.subplots(1, len(metrics))
    style = _literal([*runs, *metrics])
    for axes, metric in zip(np.ravel(ax), metrics, strict=False):
        taken = len({line.get_color() for line in axes.lines})  # By an earlier call, on these axes.
        for number, (name, curves) in enumerate(runs.items()):
            for is_validation, key in enumerate((metric, f"val_{metric}")):
                label = "validation" if is_validation else "training"
                if key in curves and is_several:
                    line, color = ".-" if is_validation else ":", f"C{taken + number}"
                    axes.plot(*curves[key], line, color=color, label=f"{name}, {label}")
                elif key in curves:
                    axes.plot(*curves[key], ".-", color=f"C{taken + is_validation}", label=label)
        if best_epoch is not None:
            axes.axvline(best_epoch, color="0.4", linestyle="--", label=f"best: epoch {best_epoch}")
        axes.set_title(metric.replace("_", " "), **style)
        axes.set(xlabel="epoch", yscale="log" if metric == "perplexity" else "linear")
        if metric == "perplexity":
            axes.yaxis.set_major_formatter(LogFormatter())
            axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(1.5, 0.5)))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
        if not shares_legend:
            _legend(axes, axes.lines, style)
    if shares_legend:
        _legend(figure, figure.axes[0].lines, style, loc="lower center", ncols=len(runs))
    return axes.get_figure(root=True)


def beam(steps: Sequence[BeamStep]) -> Figure:
    """A search as a tree, from `model.beam_steps(text)`. A thick line leads to the winner.

    Each box has a token and its prefix's summed log probability. A sequence that has ended also
    has its score, by which it competes. Steps after the winner's end are left out.
    """
    if not (isinstance(steps, Sequence) and steps and isinstance(steps[0], BeamStep)):
        raise ValueError("`steps` must be what `model.beam_steps` returns, for a text with words.")
    ended = [prefix for step in steps for prefix in step.ended]
    winner = max(ended, key=lambda prefix: prefix.score).tokens if ended else []
    shown = steps[: len(winner) or None]
    columns = [[(kind, x) for kind in _BEAM_COLORS for x in getattr(step, kind)] for step in shown]
    height = max(map(len, columns))
    figure = Figure((1.2 * len(shown) + 1, 0.5 * height + 1), layout="constrained")
    axes = figure.subplots()
    style = _literal(_label(prefix.tokens[-1]) for nodes in columns for _, prefix in nodes)
    style |= {"ha": "center", "va": "center", "fontsize": 9}
    axes.text(0, 0, "<s>", bbox={"boxstyle": "round", "facecolor": "white"}, **style)
    rows: dict[tuple[str, ...], float] = {(): 0}  # Where each prefix is drawn.
    for x, nodes in enumerate(columns, 1):
        # Children keep the order of their parents, so that no lines cross.
        nodes.sort(key=lambda node: (rows[tuple(node[1].tokens[:-1])], -node[1].log_prob))
        for place, (kind, (tokens, log_prob, score)) in enumerate(nodes):
            rows[tuple(tokens)] = row = place - (len(nodes) - 1) / 2
            wins = tokens == winner[:x]
            pen: Any = {"color": "0.6", "lw": 0.8, "ls": ":" if kind == "dropped" else "-"}
            pen |= {"color": "C3", "lw": 2.2, "zorder": 2.5} if wins else {}
            parent = rows[tuple(tokens[:-1])]
            axes.plot([x - 1, x - 0.7, x - 0.3, x], [parent, parent, row, row], **pen)
            numbers = f"{log_prob:.2f}" + (f" → {score:.2f}" if kind == "ended" else "")
            box = {
                "boxstyle": "round",
                "facecolor": _BEAM_COLORS[kind],
                "edgecolor": pen.pop("color"),
            }
            axes.text(x, row, f"{_label(tokens[-1])}\n{numbers}", bbox=box | pen, **style)
    key = [Patch(facecolor=color, edgecolor="0.6", label=x) for x, color in _BEAM_COLORS.items()]
    figure.legend(handles=key, loc="outside upper center", ncols=3, frameon=False)
    axes.set(xlim=(-0.4, len(shown) + 0.6), ylim=(height / 2, -height / 2), frame_on=False)
    axes.set(xticks=range(1, len(shown) + 1), yticks=[], xlabel="step")
    return figure


def by_length(models: Mapping[str, Sequence[LengthBin]], *, metric: str = "BLEU") -> Figure:
    """A line for each model, from its name and its `metrics.by_length`."""
    if not (isinstance(models, Mapping) and models):
        raise ValueError("`models` must map each model's name to its `metrics.by_length(...)`.")
    figure = Figure((5.5, 3.6), layout="constrained")
    axes, style = figure.subplots(), _literal([*models, metric])
    ticks: dict[float, str] = {}
    for name, bins in models.items():
        middles = [(b.shortest + b.longest) / 2 for b in bins]
        spans = (f"{a}–{b}" if a < b else f"{a}" for a, b, *_ in bins)
        ticks.update(zip(middles, spans, strict=True))
        axes.plot(middles, [b.score for b in bins], "o-", label=name)
    _legend(axes, axes.lines, style)
    axes.set_xticks(list(ticks), list(ticks.values()))
    axes.set_xlabel("source length")
    axes.set_ylabel(metric, **style)
    axes.grid(alpha=0.3)
    return figure


def _curves(history: Any) -> dict[str, tuple[Sequence[int], Sequence[float]]]:
    """The epochs and the values of each log. Anything but a history has none."""
    logs = getattr(history, "history", history)
    epochs = [epoch + 1 for epoch in getattr(history, "epoch", [])]
    curves: dict[str, Any] = {}
    for key, values in logs.items() if isinstance(logs, Mapping) else ():
        count = len(values)
        every = len(epochs) // count  # Above 1 with a `validation_freq`.
        curves[key] = (epochs[every - 1 :: every][:count] if every else range(1, count + 1), values)
    return curves


def _legend(owner: Any, lines: Iterable[Any], style: dict[str, Any], **place: Any) -> None:
    """A legend whose labels are drawn as they are, even those that begin with an underscore."""
    lines = [line for line in lines if not line.get_label().startswith("_child")]  # Unnamed.
    for text in owner.legend(lines, [line.get_label() for line in lines], **place).get_texts():
        text.set(**style)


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
