"""`fill`: a document with blanks goes in, and the same document comes back filled and marked."""

import math
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.common.progress import Progress
from kseq2seq.common.writing import claimed, creating
from kseq2seq.data.batching import first_lines
from kseq2seq.folder import RunFolder
from kseq2seq.pairs.corrections import identity, on_one_line
from kseq2seq.pairs.training_pairs import MOST_KEPT_PAIRS
from kseq2seq.tool.documents.blanks import Blank, Document
from kseq2seq.tool.documents.codes import has_words, keeps_codes
from kseq2seq.tool.documents.lines import read_lines
from kseq2seq.tool.documents.marks import MARK, REVIEW_COLUMNS
from kseq2seq.tool.documents.reader import Answer
from kseq2seq.tool.documents.table import Features
from kseq2seq.tool.reports.outputs import SUFFIXES, write_rows
from kseq2seq.tool.runs.loading import translator_of
from kseq2seq.translator.batching import TooLong
from kseq2seq.translator.notices import cut_notice
from kseq2seq.translator.translator import Translator

LIKELY_VARIANT = 0.25
"""The least confidence at which a dictionary gets a further pronunciation of a word."""

_CHUNK = 2000
"""How many sources are searched between two reports of progress."""

_CONTROL_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")  # XML cannot hold them.


class _Outcome(NamedTuple):
    """An output for a blank. It has the flag `unwritten` if the document did not get it."""

    answer: Answer
    flags: list[str]


def fill(
    model: Any,
    path: FilePath,
    out: FilePath,
    *,
    renew: bool = False,
    words: FilePath | Sequence[str] | None = None,
    variants: int | None = None,
    review: FilePath | None = None,
    columns: Sequence[str] | Sequence[int] | None = None,
    features: Features = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    swap: bool | None = None,
    encoding: str | None = None,
    verbose: bool = True,
    **options: Any,
) -> dict[str, int]:
    """Writes a copy of a document in which each blank target is filled, and marked for review.

    The document may be TSV, CSV, `.xlsx`, JSON Lines, gettext, XLIFF, CoNLL-U, interlinear text,
    subtitles or a pronouncing dictionary. Every text in it stays as it is, which is checked by
    reading the copy. The result counts the blanks that were `filled`, and those that were `left`.

    `columns`, `features`, `delimiter`, `header`, `quoting` and `encoding` are those of
    `read_table`. For a model from a training folder, they and `swap` default to those of training.

    Args:
        model: A model, an ensemble, or the path of one.
        path: The document.
        out: A new file for the copy.
        renew: Whether to also replace what an earlier `fill` wrote, if it is still marked.
        words: A text file, or a list of texts. Each word that the document lacks gets a row.
        variants: For a dictionary, the most pronunciations of a word. Only likely ones are kept.
        review: A new `.tsv`, `.csv` or `.jsonl` file for the outputs, from the least confident up.
        swap: Whether the second of the two columns is the source.
        verbose: Whether to show the progress, and to warn of what was left or is doubtful.
        **options: Search options.
    """
    reason = "a blank takes one output. For a dictionary, pass `variants`."
    checks.reject_if_given(reason, n_best=options.get("n_best"))
    if variants is not None:
        options["n_best"] = checks.integer("variants", variants)
    is_same = review and os.path.realpath(review) == os.path.realpath(out)
    if review and (Path(review).suffix.lower() not in SUFFIXES or is_same):
        raise ValueError(
            f"`review` is {review}; its name must end in {' or '.join(SUFFIXES)}, and differ from "
            "`out`."
        )
    given = {"columns": columns, "features": features, "delimiter": delimiter, "header": header}
    given |= {"quoting": quoting, "swap": swap, "encoding": encoding}

    with ExitStack() as stack:
        # No file is replaced, not even an earlier output, since a person may have reviewed that.
        out = stack.enter_context(claimed("out", out))
        review = stack.enter_context(claimed("review", review)) if review else None
        translator = translator_of(model, options)
        translator.options(options)  # A wrong option is refused even if there is nothing to fill.
        progress = Progress(sys.stderr if verbose else None, "Reading the document")
        stack.enter_context(progress)
        if isinstance(words, str | os.PathLike):
            words = list(read_lines(words, encoding or "utf-8"))
        texts = None if words is None else checks.texts("words", words)
        training = _training_reading(translator)
        document = Document(path, given, training, texts, variants is not None, renew)
        blanks, has_tags = document.blanks, translator.source_tokenizer.has_tags
        document.check_name(out)
        document.check_tags(has_tags)
        found = _search(translator, document, progress, options)
        has_codes = document.has_codes(translator.training_pairs)
        outcomes = [_outcomes(document, x, found[x.source], has_codes) for x in blanks]

        progress.status = f"Writing {out}"
        listed = [outcome for of_blank in outcomes for outcome in of_blank]
        answers = [answer for answer, flags in listed if "unwritten" not in flags]
        _, language = translator.own_tuning.languages or ("", "")
        content = document.filled(answers, language, is_zipped=out.suffix.lower() == ".gz")
        stack.enter_context(creating("out", out, path)).write_bytes(content)
        if review:  # Neither file appears until both are whole.
            _write_review(stack.enter_context(creating("review", review, path)), listed, has_tags)

    left = [best.answer for best, *_ in outcomes if "unwritten" in best.flags]
    for notice in filter(None, _notices(translator, document, found, left, options)):
        if verbose:
            warnings.warn(notice, stacklevel=2)
    return {"filled": len(blanks) - len(left), "left": len(left)}


def _training_reading(translator: Translator) -> dict[str, Any]:
    """How the model's pairs were read, if it was opened from a folder of `train`."""
    if translator.corrections is None:
        return {}
    return RunFolder(translator.corrections.parent).record().get("reading", {})


def _search(
    translator: Translator, document: Document, progress: Progress, options: dict[str, Any]
) -> dict[str, list[Hypothesis]]:
    """The hypotheses of each distinct source."""
    lines = {source: row.line for row, source in reversed(document.blanks)}
    sources = sorted(lines, key=len)  # Sources of like length make the fastest batches.
    found: dict[str, list[Hypothesis]] = {}
    for start in range(0, len(sources), _CHUNK):
        progress.status = f"{start:,}/{len(sources):,} different sources"
        chunk = sources[start : start + _CHUNK]
        try:
            searched = translator.search(chunk, verbose=False, **options)
        except TooLong as error:
            place = f"{document.file.name}, line {lines[chunk[error.position]]:,}"
            raise ValueError(f"{place}: a sentence {error.reason}") from None
        found.update(zip(chunk, searched, strict=True))
    return found


def _outcomes(
    document: Document, blank: Blank, hypotheses: list[Hypothesis], has_codes: bool
) -> list[_Outcome]:
    """The best output, and after it any variants that are worth writing."""

    def outcome(hypothesis: Hypothesis) -> _Outcome:
        text, flags = _CONTROL_CHARACTERS.sub("", hypothesis.text).strip(), hypothesis.flags
        is_copy = math.isnan(hypothesis.confidence)  # The model has read nothing of the source.
        is_faulty = is_copy and has_words(blank.source.partition("\t")[0])
        is_faulty |= has_codes and not keeps_codes(blank.source, text)
        if document.table.format == "lexicon":
            # It has no marks, so it takes nothing that is known to be incomplete. And it has no
            # wider gap between the phones of two words, as a model writes for l'homme.
            text, is_faulty = " ".join(text.split()), is_copy or "unseen" in flags or "cut" in flags
        if is_faulty or not (text and document.fits(blank.row, text)):
            return _Outcome(Answer(*blank, text, 0.0), [*flags, "unwritten"])
        confidence = 0.0 if is_copy else hypothesis.confidence
        return _Outcome(Answer(*blank, text, confidence), flags)

    best, *others = map(outcome, hypotheses)
    kept = {best.answer.text: best}
    for other in others if "unwritten" not in best.flags else ():
        # What the user has written down for a word is complete, and the model adds nothing to it.
        is_likely = other.answer.confidence >= LIKELY_VARIANT and "memory" not in best.flags
        if (is_likely or "memory" in other.flags) and "unwritten" not in other.flags:
            kept.setdefault(other.answer.text, other)
    return [*kept.values()]


def _write_review(file: Path, outcomes: list[_Outcome], has_tags: bool) -> None:
    """Its rows are marked as the document's are, so `correct` takes only the approved ones."""
    rows = []
    for answer, flags in sorted(outcomes, key=lambda outcome: outcome.answer.confidence):
        source, _, tags = answer.source.partition("\t") if has_tags else (answer.source, "", "")
        cells = on_one_line(source), on_one_line(answer.text), tags, " ".join(flags)
        row = dict(zip(REVIEW_COLUMNS, cells, strict=False))
        rows.append(row | {"line": answer.row.line or None, MARK: round(answer.confidence, 4)})
    write_rows(file, [name for name in REVIEW_COLUMNS if has_tags or name != "tags"], rows)


def _unseen_notice(translator: Translator, document: Document) -> str | None:
    """Counts the approved rows from which the model could still learn."""
    if translator.corrections is None or not document.blanks:
        return None
    trained, has_tags = translator.training_pairs, translator.source_tokenizer.has_tags
    if not 0 < len(trained) < MOST_KEPT_PAIRS:  # The folder does not know all of its pairs.
        return None
    folder = RunFolder(translator.corrections.parent)
    seen = {identity(x, has_tags) for x in (trained + folder.validation_pairs()).sources}
    if not (count := sum(identity(x, has_tags) not in seen for x in document.approved)):
        return None
    name = document.file.name
    return (
        f"The model has never seen {count:,} of the approved pairs of {name}, and may get similar "
        f"blanks wrong. To learn from them, run: kseq2seq train {name} --init-from {folder.path} "
        "--out NEW_FOLDER"
    )


def _notices(
    translator: Translator,
    document: Document,
    found: dict[str, list[Hypothesis]],
    left: list[Answer],
    options: dict[str, Any],
) -> Iterator[str | None]:
    yield from document.notes
    yield _unseen_notice(translator, document)
    declared, trained = document.table.languages, translator.own_tuning.languages
    wanted = declared[document.sides[1]] if declared else ""
    if wanted and trained and wanted[:2].lower() != trained[1][:2].lower():
        yield f"{document.file.name} asks for {wanted}, but the model writes {trained[1]}."
    if placed := [blank for blank in document.blanks if blank.row.line]:  # New words have no line.
        sources, lines = [source for _, source in placed], [row.line for row, _ in placed]
        is_split = options.get("split_sentences")
        yield from translator.notices(sources, lines=lines, split_sentences=is_split)
        yield cut_notice([not found[source][0].finished for source in sources], "line", lines)
    if left:
        lines = [answer.row.line for answer in left if answer.row.line]
        yield (
            f"No output could be written for {len(left):,} of the sources, such as "
            f"{left[0].source!r:.40}{f' ({first_lines(lines)})' if lines else ''}. A review "
            "(--review) lists them with the flag `unwritten`."
        )
