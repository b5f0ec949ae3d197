"""JSON Lines, and JSON documents that hold a list of records: objects, arrays or chats."""

import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from kseq2seq.tool.documents.chats import chat_rows, messages_of
from kseq2seq.tool.documents.editing import EditedText
from kseq2seq.tool.documents.files import MAX_LINE_LENGTH, SAMPLE_SIZE, TextFile
from kseq2seq.tool.documents.header import key_of, named_sides
from kseq2seq.tool.documents.marks import MARK, changed_cells, is_confidence
from kseq2seq.tool.documents.reader import Answer, Row, Table

MAX_DOCUMENT_LENGTH = 250_000_000
"""In characters. A document is parsed whole, which takes several times its size in memory."""

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_OPENS_DOCUMENT = re.compile(r'(\[ *)?[\[{] *("[^\t]*[,\[{])?')
_BETWEEN_VALUES = re.compile(r"[\s,:]*")
_EXAMPLE = '{"source": "Hi.", "target": "안녕."}'

_parse = partial(json.loads, parse_int=str, parse_float=str)  # A number keeps its spelling.


def is_json(file: TextFile) -> bool:
    """Whether the file's name or its first line says that it is JSON."""
    if file.has_suffix(".json", *_LINES_SUFFIXES) or _record(file.first_line) is not None:
        return bool(file.first_line)
    return _opens_document(file.first_line) and not file.has_suffix(".csv", ".tsv")


def open_json(file: TextFile, columns: Sequence[Any] | None) -> Table:
    """The records as rows. The keys of the first records name the columns."""
    is_document = _is_document(file)

    def records() -> Iterator[tuple[int, Any]]:
        for number, record in (_document_records if is_document else _line_records)(file):
            # In data for preference tuning, a false label marks a completion as bad.
            has_completion = isinstance(record, dict) and "completion" in record
            if not (
                has_completion and record.get("label") is False and "label" not in (columns or ())
            ):
                yield number, record

    sample = [record for _, record in islice(records(), SAMPLE_SIZE)]
    first: Any = sample[0] if sample else []
    objects = [x for x in sample if isinstance(x, dict) and isinstance(first, dict)]
    paths = [*dict.fromkeys(path for record in objects for path in _key_paths(record))]
    named = _named_sides(paths)
    open_as = partial(Table, file.name, "json" if is_document else "jsonl")
    layout = "a JSON list of {}, each counted as a line" if is_document else "JSON Lines of {}"
    has_own_pair = named and not any(isinstance(_look_up(first, paths[i]), list) for i in named)
    if (
        messages_of(first)
        and not has_own_pair
        and {*(columns or ())} <= {"user", "assistant", 0, 1}
    ):
        chats = partial(chat_rows, records, file.name)
        return open_as(layout.format("chats"), chats, ["user", "assistant"], [0, 1])

    def rows() -> Iterator[Row]:
        for number, record in records():
            mark = ""
            if isinstance(record, dict):
                mark = "" if (MARK,) in paths else str(record.get(MARK) or "").strip()
                record = [_look_up(record, path) for path in paths]
            cells = ["" if cell is None else cell for cell in record]
            yield Row(number, [c.strip() if isinstance(c, str) else c for c in cells], mark=mark)

    open_as = partial(open_as, write=None if is_document else partial(_write, file, paths, rows))
    if not isinstance(first, dict):
        return open_as(layout.format("arrays"), rows)
    names, sides = [".".join(path) for path in paths], named or _languages(paths)
    return open_as(layout.format("objects"), rows, names, sides, is_direction_known=bool(named))


def _record(line: str) -> dict[str, Any] | list[Any] | None:
    """The object or array that is this line, if it is one."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := _parse(line), dict | list):
            return value
    return None


def _opens_document(line: str) -> bool:
    is_cut = len(line) > MAX_LINE_LENGTH and line.startswith(("[", "{"))
    return is_cut or bool(_OPENS_DOCUMENT.fullmatch(line.strip(" \n")))


def _is_document(file: TextFile) -> bool:
    """Whether the file is one JSON value that holds the records, and not a record on each line."""
    if file.has_suffix(*_LINES_SUFFIXES) and file.first_line.lstrip().startswith("{"):
        return False
    if (value := _record(file.first_line)) is None:
        return file.has_suffix(".json") or _opens_document(file.first_line)
    filled_lines = (piece for piece in file.pieces() if piece.strip())
    if len(list(islice(filled_lines, 2))) > 1:
        return False
    # The file is a single line, which is either a whole document or a single record.
    if isinstance(value, list):
        return _is_record_list(value)
    holds_columns = len(value) > 1 and all(isinstance(v, dict | list) for v in value.values())
    return holds_columns or any(map(_is_record_list, value.values()))


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict | list)


def _line_records(file: TextFile) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            continue
        if (record := _record(line)) is None:
            raise ValueError(
                f"{file.name}, line {number:,}: not a JSON object or array. JSON Lines has a "
                f"whole pair on each line, such as {_EXAMPLE}."
            )
        yield number, record


def _document_records(file: TextFile) -> Iterator[tuple[int, Any]]:
    """The records of a document that is a list of them, or an object with one such list."""
    document = _read_document(file)
    if messages_of(document):  # The whole document is one chat.
        document = [document]
    members = document if isinstance(document, dict) else {"": document}
    names: Any = members.get("columns")  # In pandas's "split" layout, the records are arrays.
    has_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    lists = [key for key, value in members.items() if _is_record_list(value)]
    if len(lists) > 1:
        raise ValueError(
            f"{file.name} holds several lists of records: {', '.join(lists):.200}. Save the one "
            f"with the pairs as a file of its own, as `jq .{lists[0]:.40}` does."
        )
    if not lists:
        raise ValueError(f"{file.name} holds no pairs. It needs a list such as [{_EXAMPLE}].")
    for number, record in enumerate(members[lists[0]], 1):
        if not isinstance(record, dict | list):
            raise ValueError(
                f"{file.name}, record {number:,}: {record!r:.40} is not a JSON object or array. "
                "Mend or delete it."
            )
        if has_names and isinstance(record, list):
            record = dict(zip(names, record, strict=False))
        yield number, record


def _read_document(file: TextFile) -> Any:
    text = io.StringIO()
    for piece in file.pieces():
        text.write(piece)
        if text.tell() > MAX_DOCUMENT_LENGTH:
            raise ValueError(
                f"{file.name} is longer than the limit of {MAX_DOCUMENT_LENGTH:,} characters for "
                "a JSON document. Convert it to JSON Lines, as `jq -c '.[]'` does for a list."
            )
    try:
        return _parse(text.getvalue())
    except json.JSONDecodeError as error:
        raise ValueError(
            f"{file.name}, line {error.lineno:,}, character {error.colno:,}: not valid JSON "
            f"({error.msg}). Mend it there, or copy the file again if it is cut short."
        ) from None
    except RecursionError:
        raise ValueError(
            f"{file.name} is nested too deeply. It needs a list such as [{_EXAMPLE}]."
        ) from None


def _key_paths(record: dict[str, Any]) -> list[tuple[str, ...]]:
    """A column for each key of the record, and then for each key of the objects inside it."""
    record = {k: v for k, v in record.items() if not (k == MARK and (is_confidence(v) or not v))}
    objects = {key: value for key, value in record.items() if isinstance(value, dict)}
    inner = [(key, inner_key) for key, value in objects.items() for inner_key in value]
    # Where the texts can only be inside the objects, those get no columns of their own.
    has_own_pair = len(record) - len(objects) >= 2
    own = [(key,) for key in record if has_own_pair or key not in objects]
    return [*own, *inner]


def _look_up(value: Any, path: tuple[str, ...]) -> Any:
    """The value at the end of `path`, or `...` if a key is missing."""
    for key in path:
        value = value.get(key, ...) if isinstance(value, dict) else ...
    return value


def _named_sides(paths: list[tuple[str, ...]]) -> list[int] | None:
    """The columns whose keys are named like a source and a target, in whatever order they come."""
    own_keys = [path[0] for path in paths if len(path) == 1]
    keys = own_keys if len(own_keys) >= 2 else [path[-1] for path in paths]
    objects = {path[0] for path in paths if len(path) > 1}  # Such a `translation` is no target.
    return named_sides(["" if key in objects else key_of(key) for key in keys])


def _languages(paths: list[tuple[str, ...]]) -> list[int] | None:
    """The two columns inside `translation`, where Hugging Face's data sets keep their texts."""
    languages = [index for index, path in enumerate(paths) if path[:-1] == ("translation",)]
    return languages if len(languages) == 2 else None


def _write(
    file: TextFile,
    paths: list[tuple[str, ...]],
    stored_rows: Callable[[], Iterator[Row]],
    table: Table,
    sides: list[int],
    answers: list[Answer],
) -> bytes:
    """Objects, whose columns have `paths`, are marked by a key. Arrays are marked as a table is."""
    text = EditedText(file)
    if paths and MARK not in table.names:
        paths, table = [*paths, (MARK,)], table._replace(mark_column=len(paths))
    _, changes = changed_cells(table, list(stored_rows()), sides, answers)
    for line, values in changes.items():
        record = text.get(line)
        for index, value in values.items():
            spelled = json.dumps(value, ensure_ascii=record.isascii() and "\\u" in record)
            record = _with_value(record, paths[index] if paths else (index,), spelled)
        text.put(line, None, record)
    return text.encoded()


def _with_value(text: str, path: tuple[Any, ...], value: str) -> str:
    """An object or array with the value at `path` replaced or added. The rest is not respelled."""

    def next_token(after: int) -> int:
        return _BETWEEN_VALUES.match(text, after).end()  # type: ignore[union-attr]

    decode, end = json.JSONDecoder().raw_decode, next_token(0) + 1
    is_object, spans = text[end - 1] == "{", dict[Any, tuple[int, int]]()
    while text[start := next_token(end)] not in "]}":
        key, end = decode(text, start) if is_object else (len(spans), start)
        _, end = decode(text, start := next_token(end))
        spans[key] = start, end
    start, end = spans.get(path[0], (end, end))
    if path[1:]:
        inner = text[start:end]
        value = _with_value(inner if inner.startswith("{") else "{}", path[1:], value)
    if path[0] in spans:
        return text[:start] + value + text[end:]
    before = f"{json.dumps(path[0])}: " if is_object else '"", ' * (path[0] - len(spans))
    return f"{text[:end]}{', ' if spans else ''}{before}{value}{text[end:]}"
