"""A document that is opened to be filled: its blanks, and a copy of it with answers in them."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from kseq2seq.common.checks import FilePath
from kseq2seq.pairs.corpus import Corpus, check_tags
from kseq2seq.text.tags import text_of
from kseq2seq.tool.documents import codes
from kseq2seq.tool.documents.files import SAMPLE_SIZE, TextFile
from kseq2seq.tool.documents.header import key_of, with_header
from kseq2seq.tool.documents.lexicon import are_transcriptions
from kseq2seq.tool.documents.marks import judged
from kseq2seq.tool.documents.new_words import Dictionary, is_dictionary
from kseq2seq.tool.documents.reader import Answer, Row, Table, column
from kseq2seq.tool.documents.table import (
    Layout,
    LayoutOptions,
    lay_out,
    open_format,
)
from kseq2seq.tool.documents.transcripts import EVENT, Transcript

_ONE_WAY_FORMATS = ("gettext", "interlinear", "subtitles", "lexicon")
_FORMATS_WITHOUT_MARKS = ("subtitles", "lexicon")
_FORMATS_WITH_CODES = ("gettext", "xliff", "subtitles")
_SAME_FORMAT = {".pot": ".po", ".xliff": ".xlf", ".ndjson": ".jsonl"}
_FORMAT_SUFFIXES = ".tsv .csv .xlsx .xlsm .ods .jsonl .json .po .xlf .tmx .conllu .srt .vtt"


class Blank(NamedTuple):
    """A row whose target is to be written, and its source, with any tags after a tab."""

    row: Row
    source: str


class Document:
    """A file with blanks.

    Args:
        path: The file.
        given: The options of `read_table`, and `swap`. Those that were not given are None.
        training: The `reading` of the model's training pairs, which supplies the other options.
        transcript: Each word of it that the document lacks becomes a blank.
        dictionary_option: The name of an option that only a dictionary allows, if one was given.
        renew: Whether a target that the machine wrote, and that is still marked, is a blank too.

    Attributes:
        blanks: The rows to fill, in their order.
        approved: The sources that have an approved target.
        dictionary: Its entries, if the document is a pronouncing dictionary.
        notes: Sentences that say what was chosen where the file was ambiguous.
    """

    def __init__(
        self,
        path: FilePath,
        given: dict[str, Any],
        training: dict[str, Any],
        transcript: Transcript | None = None,
        dictionary_option: str = "",
        renew: bool = False,
    ) -> None:
        # How training's file was laid out says nothing about a file of another kind.
        is_alike = any(_suffix(file) == _suffix(path) for file in training.get("files", ()))
        usual = training if is_alike else {}
        encoding = given["encoding"] or usual.get("encoding", "utf-8")
        self.file = TextFile(path, encoding, reread=True)
        layout, is_swapped, self._read_copy = _lay_out(self.file, given, training, usual)
        self.table, chosen = layout.table, layout.columns
        self.sides = chosen.sides[::-1] if is_swapped else chosen.sides
        self._tags, self.notes = chosen.tags, self.table.notes + chosen.notes
        if self.table.write is None and self.table.format != "lexicon":
            raise ValueError(
                f"{self.file.name} ({self.table.description}) is in a format that can be read, but "
                "not written. Save it as TSV, CSV, .xlsx, JSON Lines or XLIFF, and fill that."
            )
        if self.sides[1] != 1 and self.table.format in _ONE_WAY_FORMATS:
            raise ValueError(
                f"In {self.file.name}, only column {self.table.label(1)} can be filled. Use a "
                "model that writes it, with `swap=False` and no `columns`."
            )

        self.blanks: list[Blank] = []
        self.approved: list[str] = []
        self._rows: list[Row] = []
        known, reversed_blanks, renewable = [], 0, 0
        for row, sources, targets in layout.entries():
            source = text_of(sources[0], bool(chosen.tags))
            tags = sources[0].removeprefix(source)
            source, target = (targets[0], source) if is_swapped else (source, targets[0])
            if row.mark and is_swapped:
                row = judged(self.table, row, [*self.sides[::-1], *chosen.tags])
            is_machines = bool(target) and row.is_marked and not row.is_draft
            if source and (not target or (renew and is_machines)):
                self.blanks.append(Blank(row, source + tags))
            elif source and not row.is_marked:
                self.approved.append(source + tags)
            self._rows.append(row)
            renewable += is_machines
            known += [source] if source else []
            reversed_blanks += bool(target and not source)
        if renewable and not renew:
            self.notes += (
                f"In {self.file.name}, texts that are still marked were left as they are: "
                f"{renewable:,}. `renew=True` replaces them.",
            )
        if reversed_blanks and not self.blanks:
            self.notes += (
                f"In {self.file.name}, the blanks are in column {self.table.label(self.sides[0])}, "
                f"which was read as the source. Add `swap={not is_swapped}`.",
            )

        self.dictionary: Dictionary | None = None
        is_named_so = self.table.format == "lexicon" or self.file.has_suffix(".dict")
        # A .tsv is a table, and gets marks, unless an option says that it is a dictionary.
        if is_named_so or dictionary_option or (transcript and not self.file.has_suffix(".tsv")):
            self._open_dictionary(dictionary_option)
        if transcript:
            self._add_words(transcript.missing_words(known))

    def _open_dictionary(self, option: str) -> None:
        """A dictionary gets its entries without marks, since an aligner must read it."""
        rows = list(self.table.rows())
        if self.sides == [0, 1] and is_dictionary(self.table, rows):
            self.dictionary = writer = Dictionary(self.file, rows)
            self.table = self.table._replace(format="lexicon", write=writer.write, fits=writer.fits)
        elif option:
            raise ValueError(
                f"`{option}` is for a pronouncing dictionary, and {self.file.name} is not one "
                f"({self.table.description}). Leave it out."
            )

    def _add_words(self, words: list[str]) -> None:
        self.blanks += [Blank(Row(0, []), word) for word in words]
        if self._tags or self.table.format not in ("delimited", "workbook", "lexicon"):
            raise ValueError(
                f"`words` adds rows only to a dictionary, or to TSV, CSV or .xlsx without tags. "
                f"Leave it out, and put the words into {self.file.name} with blank targets."
            )

    def reopen(self, entries: dict[str, list[Row]]) -> None:
        """Makes one blank of each of these words of a dictionary, in place of its entries."""
        lines = {row.line for rows in entries.values() for row in rows}
        self._rows = [row for row in self._rows if row.line not in lines]
        self.blanks += [Blank(rows[0], word) for word, rows in entries.items()]

    def check_tags(self, model_has_tags: bool) -> None:
        """Refuses blanks without tags for a model that was trained with them, and the reverse."""
        for _, source in self.blanks[:1]:
            sample = Corpus([source], [""], origin=self.file.name)
            sample.reading |= {"features": self._tags} if self._tags else {}
            check_tags(sample, model_has_tags)

    def check_name(self, out: Path) -> None:
        """Refuses a name for the copy that promises another format than the document's own."""
        old, new = _suffix(self.file.path), _suffix(out)
        if old != new and {old, new} <= {*_FORMAT_SUFFIXES.split()}:
            raise ValueError(
                f"`out` is {out}, but it will be in the format of {self.file.name}. Give it a name "
                f"that ends in {old}."
            )

    def has_codes(self, training_pairs: Corpus) -> bool:
        """Whether an output must keep its source's codes. In a table they may be ordinary text."""
        pairs = zip(*(column(self._rows, side) for side in self.sides), strict=True)
        filled = islice((pair for pair in pairs if all(pair)), SAMPLE_SIZE)
        sample = [*filled, *islice(training_pairs, SAMPLE_SIZE)]
        return self.table.format in _FORMATS_WITH_CODES or not codes.are_rewritten(sample)

    def fits(self, blank: Blank, text: str) -> bool:
        """Whether the text can be written into the blank without harm to the document."""
        if not blank.row.line and EVENT.fullmatch(blank.source):
            return False
        return self.table.fits is None or self.table.fits(blank.row, self.sides[1], text)

    def filled(self, answers: list[Answer], language: str) -> bytes:
        """The document with these answers. Without any, it is the same byte for byte.

        `language` is that of the answers, for a document that should name it and does not.
        """
        sample = self.table.first_rows()
        if are_transcriptions([*filter(None, column(sample, self.sides[1]))]):
            answers = [answer._replace(text=f"/{answer.text}/") for answer in answers]
        if not (answers and self.table.write):
            with self.file.open_bytes() as stored:
                return stored.read()
        table = self.table._replace(languages=[x or language for x in self.table.languages])
        content = self.table.write(table, self.sides, answers)
        self._check(content, answers)
        return content

    def _check(self, content: bytes, answers: list[Answer]) -> None:
        """Reads the copy as `train` would, so that a writer's fault ends in a refusal.

        Each row that got no answer must be there as it was. Each other row of the copy must be
        marked, and each answered row must be among those, the same but for its target.
        """

        def refusal(fault: str) -> ValueError:
            return ValueError(
                f"{self.file.name} cannot be filled safely, so nothing was written: {fault} Save "
                "it in a plainer form, such as CSV with a header, and fill that."
            )

        try:
            copy = self._read_copy(content)
            copied_rows = [row for row, _, _ in copy.entries()]
        except ValueError as error:
            raise refusal(f"the copy could not be read. {error}") from None
        answered = {id(answer.row): answer.row for answer in answers}
        kept = [row for row in self._rows if id(row) not in answered]
        missing = Counter((_texts(self.table, row), row.is_marked) for row in kept)
        changed = []
        for row in copied_rows:
            if missing[key := (_texts(copy.table, row), row.is_marked)]:
                missing[key] -= 1
            else:
                changed.append(row)
        has_marks = self.table.format not in _FORMATS_WITHOUT_MARKS
        for row in (row for row in kept if missing[_texts(self.table, row), row.is_marked]):
            if not has_marks or column([row], self.sides[1])[0]:
                raise refusal(f"line {row.line:,} would change, though it has no blank.")
            answered[id(row)] = row  # A blank that was left may share a mark with its neighbour.
        if not has_marks:
            return
        if unmarked := [row.line for row in changed if not row.is_marked]:
            raise refusal(f"line {unmarked[0]:,} of the copy would pass for a person's work.")
        target = self.table.label(self.sides[1])
        marked = Counter(_texts(copy.table, row, without=target) for row in changed)
        for row in answered.values():
            marked[others := _texts(self.table, row, without=target)] -= 1
            if row.line and marked[others] < 0:
                raise refusal(f"line {row.line:,} would change in more than its blank.")


def _texts(table: Table, row: Row, without: str = "") -> frozenset[tuple[str, str]]:
    """What a row holds, under the labels of its columns. An empty cell equals a missing one."""
    return frozenset(
        (table.label(index), repr(cell))
        for index, cell in enumerate(row.cells)
        # The keys of a JSON object inside a record have columns of their own.
        if cell not in ("", ...) and not isinstance(cell, dict) and table.label(index) != without
    )


def _lay_out(
    file: TextFile, given: dict[str, Any], training: dict[str, Any], usual: dict[str, Any]
) -> tuple[Layout, bool, Callable[[bytes], Layout]]:
    """The document's layout, whether its sides are swapped, and how to read a copy of it.

    `usual` is `training` if the document is a file of the same kind, and otherwise empty.
    """
    asked = LayoutOptions(*map(given.get, LayoutOptions._fields)).checked()
    columns, features, delimiter, header, quoting, paradigms = asked
    # A tab, and the quoting that usually goes with a separator, are found without help. Left to
    # that, a file is still read after a spreadsheet has saved it in its own way.
    if (separator := usual.get("delimiter")) and separator in file.first_line:
        delimiter = delimiter or (None if separator == "\t" else separator)
        if quoting is None and usual.get("quoting") == (separator == "\t"):
            quoting = usual["quoting"]
    opening = asked._replace(delimiter=delimiter, quoting=quoting)
    table = open_format(file, opening)

    # Training's columns are known by their names in any file, and by their positions in a file of
    # the same kind that has no header.
    trained: Any = None
    was_wide = "paradigms" in training
    is_overruled = header is False or paradigms not in (None, was_wide) or (was_wide and columns)
    if _has_names(table, training.get("column_names")) and not is_overruled:
        trained = training["column_names"], training.get("feature_names", usual.get("features"))
        paradigms = was_wide
    elif (
        usual
        and not (was_wide or paradigms)
        and table.is_grid
        and not with_header(table, columns or (), header, not usual.get("header")).names
    ):
        trained, header = (usual.get("columns"), usual.get("features")), False
    is_swapped = not columns and (training if trained else usual).get("swapped", False)
    if trained:
        columns, features = columns or trained[0], features or trained[1]
    options = LayoutOptions(columns, features, header=header, paradigms=paradigms).checked()
    layout = lay_out(table, options)

    def read_copy(content: bytes) -> Layout:
        if table.format == "gettext":  # Its answers are in the encoding that it declares.
            content = content.decode(file.encoding, "replace").encode(file.encoding)
        copy = open_format(TextFile(file.path, file.encoding, content=content), opening)
        if table.format == "xliff":  # The copy may name a language that the file left out.
            copy = copy._replace(names=table.names)
        # The keys of JSON have no fixed positions.
        sides, tags = (
            [table.names[index] if table.names else index for index in indices]
            for indices in layout.stored[1][:2]
        )
        has_header = header if layout.table.header_line else False
        same = LayoutOptions(columns or sides, options.features or tags, header=has_header)
        return lay_out(copy, same._replace(paradigms=layout.is_wide))

    return layout, is_swapped if given["swap"] is None else given["swap"], read_copy


def _has_names(table: Table, names: Sequence[str] | None) -> bool:
    """Whether the table's format, or one of its first rows, has these names for its columns."""
    rows = [table.names] if table.names else [row.cells for row in table.first_rows(10)]
    return bool(names) and any({*map(key_of, names or ())} <= {*map(key_of, row)} for row in rows)


def _suffix(path: FilePath) -> str:
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    return _SAME_FORMAT.get(suffix, suffix)
