"""Which columns of a table are the source and the target, and what is lost with the others."""

import re
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from kseq2seq.tool.documents.files import SAMPLE_SIZE
from kseq2seq.tool.documents.header import ID_NAMES, NUMBER, key_of, named_sides
from kseq2seq.tool.documents.morphology import are_tags
from kseq2seq.tool.documents.reader import Row, Table, column

_ID = re.compile(rf"{NUMBER.pattern}|[A-Za-z_:-]+\d[\w:-]*|[0-9a-f-]{{16,}}")
_DATE = re.compile(r"\d{1,4}([-/.] ?)\d{1,2}\1\d{1,4}\.?([T ][\d:.+Z -]+([AP]M)?)?|\d\d?(:\d\d)+")
_LABEL_NAMES = re.compile(
    r"(\w+[ _.-])?(category|class|label|type|topic|domain|genre|split|lang|language|locale|"
    r"speaker|author|date|time|timestamp|url|file)|분류|구분|분야|날짜"
)
_CORRECTION_NAMES = re.compile(
    r"correct(ed|ion)|post.?edit|revised|^(fixed|final|edited)\b|수정|교정"
)
_NOTE_NAMES = re.compile(
    rf"(\w+[ _.-])?({ID_NAMES}|note|comment|remark|context|definition|description|example|"
    r"attribution|licen[cs]e|status|machine|pos|메모|비고)s?"
)
_ATTRIBUTION = re.compile(r"CC[- ]?(BY|0)|©|https?://")
_TAG_NAMES = ("tag", "tags", "features", "feats", "msd")


class Columns(NamedTuple):
    """The positions of the columns that are read."""

    sides: list[int]
    """The source's and the target's."""
    tags: list[int]
    notes: tuple[str, ...]


def choose_columns(
    table: Table,
    top: list[Row],
    columns: Sequence[Any] | None,
    features: Sequence[str | int],
    are_entries: bool,
) -> Columns:
    """The columns that were asked for, or else those that the table's first rows suggest."""
    name, sample, notes = table.name, top[:SAMPLE_SIZE], []
    keys = [key_of(cell) for cell in table.names]
    listing = listing_of(table, sample)
    remedy = (
        f"Its columns are {listing}. Choose the source and the target, by name or position, with "
        "`columns=(SOURCE, TARGET)`."
    )

    position = partial(position_of, table, sample, remedy=remedy)

    is_guessed = columns is None and table.is_grid
    tags_remedy = f"Its columns are {listing}. Choose the tags' with `features`."
    tags = [position(wanted, remedy=tags_remedy) for wanted in features]
    if is_guessed and not tags and (found := _find_tag_column(keys, sample, table.sides)):
        tags = [found]
        notes.append(
            f"In {name}, column {table.label(found)} (such as {column(sample, found)[0]!r:.40}) "
            "was read as tags. To read two columns without them, pass `columns`."
        )

    if columns is not None:
        sides = [position(wanted) for wanted in columns]
    elif table.sides:
        sides = table.sides
    elif table.format in ("tmx", "xliff"):
        raise ValueError(f"{name} does not hold exactly two languages. {remedy}")
    elif 0 in tags or 1 in tags:
        sides = [position(index) for index in sorted({*range(2 + len(tags))} - {*tags})[:2]]
    elif doubt := _doubt_about_first_two(keys, sample, bool(tags)):
        raise ValueError(f"In {name}, {doubt}. {remedy}")
    else:
        sides = [0, 1]

    if columns is None and (hidden := [index for index in sides if index in table.hidden]):
        raise ValueError(f"In {name}, column {table.label(hidden[0])} is hidden. {remedy}")
    if table.mark_column in sides:
        raise ValueError(f"In {name}, column {table.mark_column} holds `fill`'s marks. {remedy}")
    if {*tags} & {*sides}:
        raise ValueError(f"In {name}, `features` names a side of the pairs. {remedy}")
    if is_guessed and (rivals := _rival_targets(keys, top, sides, tags, are_entries)):
        choices = " or ".join(map(table.label, [sides[1], *rivals]))
        raise ValueError(f"In {name}, the target could be column {choices}. {remedy}")
    ignored = {key for index, key in enumerate(keys) if index not in sides}
    if is_guessed and tags and {"lemma", "form"} <= {*keys} and {"lemma", "form"} & ignored:
        raise ValueError(f"In {name}, the lemma and the form are not the first columns. {remedy}")
    if is_guessed and not tags:
        _refuse_telling_column(table, top, sides)
    if columns is None and not table.is_direction_known:
        source, target = map(table.label, sides)
        notes.append(
            f"In {name}, {source} was taken for the source and {target} for the target because of "
            "their order in the file. To choose otherwise, pass `columns`."
        )
    return Columns(sides, tags, tuple(notes))


def listing_of(table: Table, sample: list[Row]) -> str:
    """The columns with their positions, for a message."""
    shown = table.names or sample[0].cells
    return ", ".join(f"{index}: {cell!r:.30}" for index, cell in enumerate(shown[:20]))


def position_of(table: Table, sample: list[Row], wanted: str | int, remedy: str) -> int:
    """The position of the column that the user has named or numbered."""
    if isinstance(wanted, int):
        if not 0 <= wanted < max(len(row.cells) for row in sample):
            raise ValueError(f"{table.name} has no column {wanted}. {remedy}")
        return wanted
    if len(found := _positions(key_of(wanted), [*map(key_of, table.names)])) != 1:
        count = len(found) or "no"
        raise ValueError(f"{table.name} has {count} columns named {wanted!r}. {remedy}")
    return found[0]


def _find_tag_column(keys: list[str], sample: list[Row], sides: list[int] | None) -> int | None:
    """Column 1 or 2, if it plainly holds morphological tags and two others are left for texts."""
    if not any(column(sample, 2)) and keys[2:3] != ["form"]:
        return None
    for index in (2, 1):
        is_named = index == 1 and len(keys) > 2 and keys[0] == "lemma" and keys[1] in _TAG_NAMES
        if (is_named or are_tags(column(sample, index))) and index not in (sides or ()):
            return index
    return None


def _rival_targets(
    keys: list[str], rows: list[Row], sides: list[int], tags: list[int], are_entries: bool
) -> list[int]:
    """The ignored columns that may hold the right target, where the chosen one holds a draft.

    In training, a column is suspected only for its name. An entry is answered word for word, so
    there every further column of text is suspected, unless it plainly holds notes.
    """
    names = dict(enumerate(keys))
    target, rivals = names.get(sides[1], ""), []
    for index in range(max(len(row.cells) for row in rows)):
        key, cells = names.get(index, ""), filter(None, column(rows, index))
        texts = (c for c in cells if not (NUMBER.fullmatch(c) or _DATE.fullmatch(c)))
        is_note = _NOTE_NAMES.fullmatch(key) or _LABEL_NAMES.fullmatch(key)
        if index in sides + tags or is_note or all(map(_ATTRIBUTION.match, texts)):
            continue
        is_better = _CORRECTION_NAMES.search(key) or (key, target) == ("reference", "output")
        if is_better or (are_entries and not _CORRECTION_NAMES.search(target)):
            rivals.append(index)
    return rivals


def _refuse_telling_column(table: Table, rows: list[Row], sides: list[int]) -> None:
    """Refuses to ignore a column that says which of several targets a source gets, as tags do.

    Its values recur, unlike attributions, and they are not numbers, such as scores or classes.
    """
    rows = [row for row in rows if any(row.cells[sides[1] : sides[1] + 1])] or rows
    sources, targets = (column(rows, index) for index in sides)
    # Each further target of a source is a choice that the source alone cannot make.
    choices = _count_further(sources, targets)
    for index in range(len(rows[0].cells)):
        values = column(rows, index)
        distinct = set(values)
        if index in sides or len(distinct) > 0.8 * len(rows):
            continue
        if all(map(NUMBER.fullmatch, distinct - {""})):
            continue
        choices_left = _count_further(list(zip(sources, values, strict=True)), targets)
        if choices >= 2 and choices_left <= 0.1 * choices:
            label = table.label(index)
            raise ValueError(
                f"In {table.name}, column {label} (such as {max(values)!r:.40}) tells equal "
                "sources apart, so without it a model cannot know which target is meant. Read it "
                f"as tags with `features={label}`, or leave it out with `columns={(*sides,)}`."
            )


def _count_further(inputs: Sequence[Any], targets: list[str]) -> int:
    """How many different targets the inputs have beyond the first of each."""
    return len(set(zip(inputs, targets, strict=True))) - len(set(inputs))


def _positions(wanted: str, keys: list[str]) -> list[int]:
    """The columns of that name. If there are none, `en` also finds `translation.en` or `en-us`."""
    longer = re.compile(rf".+\.{re.escape(wanted)}|{re.escape(wanted)}-[a-z]{{2,4}}")
    exact = [index for index, key in enumerate(keys) if key == wanted]
    return exact or [index for index, key in enumerate(keys) if longer.fullmatch(key)]


def _doubt_about_first_two(keys: list[str], sample: list[Row], has_tags: bool) -> str | None:
    """Why the first two columns may not be source and target."""
    columns = [column(sample, index) for index in range(len(sample[0].cells))]
    filled = [i for i in range(len(columns)) if any(any(row.cells[i : i + 1]) for row in sample)]
    texts = [index for index, cells in enumerate(columns) if _holds_varied_text(cells)]
    sides = named_sides(keys)
    for index in (0, 1) if filled and filled[-1] > 1 else ():
        cells, key = columns[index], "".join(keys[index : index + 1])
        if index not in filled:
            if index == 1 and (key or has_tags):  # Its targets are still to be written.
                continue
            return f"column {index} is empty"
        if re.fullmatch(rf"(\w+[ _.-])?({ID_NAMES})", key) or all(map(_ID.fullmatch, cells)):
            return f"column {index} looks like an id, not text"
        # A date or a label can be a side of a pair, so it is doubted only if texts could be meant.
        others = [other for other in texts if other != index]
        later = [columns[other] for other in others if other > index]
        if sides or len(others) < 2:
            continue
        if len(later) >= 2 and all(map(_DATE.fullmatch, cells)):
            return f"column {index} looks like a date, not text"
        is_repeated_word = len(set(cells)) <= max(1, len(cells) // 5) < len(cells)
        labels_sentences = not _holds_sentences(cells) and sum(map(_holds_sentences, later)) >= 2
        if _LABEL_NAMES.fullmatch(key) or (is_repeated_word and labels_sentences):
            return f"column {index} looks like a label, not text"
    if sides not in (None, [0, 1]):
        return "the header's names say that source and target are not the first two columns"
    return None


def _holds_varied_text(cells: list[str]) -> bool:
    return 2 * len({cell for cell in cells if cell and not NUMBER.fullmatch(cell)}) > len(cells)


def _holds_sentences(cells: list[str]) -> bool:
    return 2 * sum(bool(re.search(r"\s|[.!?。！？]$", cell)) for cell in cells) > len(cells)
