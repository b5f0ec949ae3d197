"""`fill`: a document with blanks goes in, and the same document comes back filled and marked."""

import gzip
import math
import os
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.hypotheses import Hypothesis
from kseq2seq.common.progress import Progress
from kseq2seq.common.wording import first_lines
from kseq2seq.common.writing import claimed, creating
from kseq2seq.folder import RunFolder
from kseq2seq.pairs.corrections import identity, on_one_line, read_corrections
from kseq2seq.pairs.training_pairs import MOST_KEPT_PAIRS
from kseq2seq.search.options import SearchOptions
from kseq2seq.text.patterns import canonical
from kseq2seq.text.tags import split_tags, tags_of, text_of
from kseq2seq.tool.documents.blanks import Blank, Document
from kseq2seq.tool.documents.codes import has_words, keeps_codes
from kseq2seq.tool.documents.lexicon import split_transcriptions
from kseq2seq.tool.documents.marks import MARK, REVIEW_COLUMNS
from kseq2seq.tool.documents.reader import Answer
from kseq2seq.tool.documents.table import Features
from kseq2seq.tool.documents.transcripts import Transcript
from kseq2seq.tool.reports.outputs import SUFFIXES, write_rows
from kseq2seq.tool.runs.opening import translator_of
from kseq2seq.translator.batching import TooLong
from kseq2seq.translator.notices import cut_notice
from kseq2seq.translator.translator import Translator

LIKELY_VARIANT = 0.25
"""The least confidence at which a dictionary gets a further pronunciation of a word."""

LEAST_FOR_DICTIONARY = 0.3
"""The default of `min_confidence` for a dictionary, where no mark would show a doubt."""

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
    min_confidence: float | None = None,
    only_new: bool = False,
    review: FilePath | None = None,
    columns: Sequence[str] | Sequence[int] | None = None,
    features: Features = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quoting: bool | None = None,
    paradigms: bool | None = None,
    swap: bool | None = None,
    encoding: str | None = None,
    verbose: bool = True,
    **options: Any,
) -> dict[str, int]:
    """Writes a copy of a document in which each blank target is filled, and marked for review.

    The document may be TSV, CSV, `.xlsx`, JSON Lines, gettext, XLIFF, CoNLL-U, interlinear text,
    subtitles or a pronouncing dictionary. Every text in it stays as it is, which is checked by
    reading the copy. The result counts the blanks that were `filled`, and those that were `left`.

    `columns`, `features`, `delimiter`, `header`, `quoting`, `paradigms` and `encoding` are those of
    `read_table`. For a model from a training folder, they and `swap` default to those of training.

    Args:
        model: A model, an ensemble, or the path of one.
        path: The document.
        out: A new file for the copy, or `"-"` for standard output.
        renew: Whether to also replace what an earlier `fill` wrote, if it is still marked.
        words: A text file, `"-"`, a folder of transcripts, or a list of texts. Each word that the
            document lacks gets a row. A file with one token on each line is taken literally.
        variants: For a dictionary, the most pronunciations of a word. Only likely ones are kept.
        min_confidence: Below it, an output goes only to the review. By default it is 0.3 for a
            dictionary, and otherwise 0.
        only_new: For a dictionary, whether to write only the entries that it gains.
        review: A new `.tsv`, `.csv` or `.jsonl` file for the outputs, from the least confident up.
        swap: Whether the second of the two columns is the source.
        verbose: Whether to show the progress, and to warn of what was left or is doubtful.
        **options: Search options.
    """
    reason = "a blank takes one output. For a dictionary, pass `variants`."
    checks.reject_if_given(reason, n_best=options.get("n_best"))
    if variants is not None:
        options["n_best"] = checks.integer("variants", variants)
    SearchOptions.of(options)
    if min_confidence is not None and not 0 <= min_confidence <= 1:
        raise ValueError(f"`min_confidence` must be from 0 to 1; got {min_confidence!r}.")
    is_piped = out == "-"
    is_same = review and os.path.realpath(review) == os.path.realpath(out)
    if review and (Path(review).suffix.lower() not in SUFFIXES or is_same):
        raise ValueError(
            f"`review` is {review}; its name must end in {' or '.join(SUFFIXES)}, and differ from "
            "`out`."
        )
    given = {"columns": columns, "features": features, "delimiter": delimiter, "header": header}
    given |= {"quoting": quoting, "paradigms": paradigms, "swap": swap, "encoding": encoding}

    with ExitStack() as stack:
        # No file is replaced, not even an earlier output, since a person may have reviewed that.
        out = Path(out) if is_piped else stack.enter_context(claimed("out", out))
        review = stack.enter_context(claimed("review", review)) if review else None
        progress = Progress(sys.stderr if verbose else None, "Reading the document")
        stack.enter_context(progress)
        transcript = None if words is None else Transcript.read(words, encoding or "utf-8")
        dictionary_option = "only_new" if only_new else "variants" if variants else ""
        training = _training_reading(model)
        document = Document(path, given, training, transcript, dictionary_option, renew)
        document.check_name(out)

        translator = translator_of(model, options)  # Last, so that no refusal has to wait for it.
        translator.options(options)  # A wrong option is refused even if there is nothing to fill.
        has_tags = translator.source_tokenizer.has_tags
        document.check_tags(has_tags)
        _reopen_corrected(translator, document, options, renew)
        found = _search(translator, document, progress, options)
        if min_confidence is None:
            min_confidence = LEAST_FOR_DICTIONARY if document.dictionary else 0.0
        blanks, has_codes = document.blanks, document.has_codes(translator.training_pairs)
        absent = _cells_of_no_word(translator, document)
        least = dict.fromkeys(found, min_confidence) | dict.fromkeys(absent, math.inf)
        outcomes = [
            _outcomes(document, blank, found[blank.source], has_codes, least[blank.source])
            for blank in blanks
        ]

        progress.status = f"Writing {out}"
        listed = [outcome for of_blank in outcomes for outcome in of_blank]
        answers = [answer for answer, flags in listed if "unwritten" not in flags]
        _, language = translator.own_tuning.languages or ("", "")
        content = document.filled(answers, language)
        content = document.dictionary.added() if only_new and document.dictionary else content
        content = gzip.compress(content, mtime=0) if out.suffix.lower() == ".gz" else content
        if not is_piped:
            stack.enter_context(creating("out", out, path)).write_bytes(content)
        if review:  # Neither file appears until both are whole.
            _write_review(stack.enter_context(creating("review", review, path)), listed, has_tags)

    if is_piped:
        sys.stdout.buffer.write(content)
    left = [best.answer for best, *_ in outcomes if "unwritten" in best.flags]
    for notice in filter(None, _notices(translator, document, found, left, options)):
        if verbose:
            warnings.warn(notice, stacklevel=2)
    return {"filled": len(blanks) - len(left), "left": len(left)}


def _training_reading(model: Any) -> dict[str, Any]:
    """How the model's pairs were read, if it is a folder of `train` or was opened from one."""
    if not isinstance(model, str | os.PathLike):
        corrections = getattr(model, "translator", model).corrections
        model = corrections and corrections.parent
    return RunFolder(model).record().get("reading", {}) if model else {}


def _reopen_corrected(
    translator: Translator, document: Document, options: dict[str, Any], renew: bool
) -> None:
    """Lets the folder's corrections replace what the machine once wrote into a dictionary.

    A dictionary has no marks, so an entry counts as the machine's if the model would write it.
    """
    if not (document.dictionary and translator.corrections) or options.get("memory") is False:
        return
    entries, outdated = document.dictionary.entries, {}
    for word, targets in read_corrections(translator.corrections, has_tags=False).items():
        phones = {x for row in entries.get(word, ()) for x in split_transcriptions(row.cells[1])}
        if wrong := {*map(canonical, phones)} - {*map(canonical, targets)}:
            outdated[word] = wrong
    beam_size = translator.options(options).beam_size
    alone: dict[str, Any] = options | {"memory": False, "n_best": beam_size}
    found = translator.search([*outdated], verbose=False, **alone) if outdated else []
    kept = [
        word
        for (word, wrong), hypotheses in zip(outdated.items(), found, strict=True)
        if not (renew or wrong <= {canonical(x.text) for x in _likely(hypotheses)})
    ]
    document.reopen({word: entries[word] for word in outdated if word not in kept})
    if kept:
        document.notes += (
            f"In {document.file.name}, words that differ from their corrections were left, since "
            f"a person may have written them: {len(kept):,}, such as {kept[0]!r}. `renew=True` "
            "replaces them.",
        )


def _cells_of_no_word(translator: Translator, document: Document) -> list[str]:
    """The blanks of a wide table that only its grid makes, such as an imperative's first person.

    A cell that no word has does not exist, unless the pairs are so few that another cell occurs
    only once. Then it may be missing by chance.
    """
    blanks = [source for row, source in document.blanks if row.place]
    if not (blanks and 0 < len(translator.training_pairs) < MOST_KEPT_PAIRS):
        return []
    known = {*translator.training_pairs.sources, *document.approved}
    cells = Counter(frozenset(tags_of(source)) for source in known)
    if min(cells.values()) == 1:
        return []
    tags = frozenset().union(*cells)  # The model leaves out any other tag.
    wanted = {source: tags.intersection(tags_of(source)) for source in blanks}
    absent = {cell for cell in {*wanted.values()} if not any(map(cell.issubset, cells))}
    if sources := [source for source in blanks if wanted[source] in absent]:
        document.notes += (
            f"No word has a form for {' or '.join(sorted(';'.join(sorted(x)) for x in absent)[:5])}"
            ", so those blanks were left. If such a cell exists, write it for a few words.",
        )
    return sources


def _likely(hypotheses: list[Hypothesis]) -> list[Hypothesis]:
    """The best output, and the variants that are worth writing."""
    best, *others = hypotheses
    if "memory" in best.flags:  # What the user has written down is complete.
        return [best, *(other for other in others if "memory" in other.flags)]
    return [best, *(other for other in others if other.confidence >= LIKELY_VARIANT)]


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
    document: Document, blank: Blank, hypotheses: list[Hypothesis], has_codes: bool, least: float
) -> list[_Outcome]:
    """The best output, and after it any variants that are worth writing."""

    def outcome(hypothesis: Hypothesis) -> _Outcome:
        text, flags = _CONTROL_CHARACTERS.sub("", hypothesis.text).strip(), hypothesis.flags
        is_copy = math.isnan(hypothesis.confidence)  # The model has read nothing of the source.
        is_faulty = is_copy and has_words(text_of(blank.source))
        is_faulty |= has_codes and not keeps_codes(blank.source, text)
        if document.dictionary:
            # It has no marks, so it takes nothing that is known to be incomplete. And it has no
            # wider gap between the phones of two words, as a model writes for l'homme.
            text, is_faulty = " ".join(text.split()), is_copy or "unseen" in flags or "cut" in flags
        if is_faulty or not (text and document.fits(blank, text)):
            return _Outcome(Answer(*blank, text, 0.0), [*flags, "unwritten"])
        confidence = 0.0 if is_copy else hypothesis.confidence
        # A known pair's confidence is only its share among the variants.
        is_unsure = hypothesis is hypotheses[0] and confidence < least and "memory" not in flags
        flags = [*flags, "unwritten"] if is_unsure else flags
        return _Outcome(Answer(*blank, text, confidence), flags)

    best, *others = map(outcome, _likely(hypotheses))
    kept = {best.answer.text: best}
    for other in others:
        if "unwritten" not in (*best.flags, *other.flags):
            kept.setdefault(other.answer.text, other)
    return [*kept.values()]


def _write_review(file: Path, outcomes: list[_Outcome], has_tags: bool) -> None:
    """Its rows are marked as the document's are, so `correct` takes only the approved ones."""
    rows = []
    for answer, flags in sorted(outcomes, key=lambda outcome: outcome.answer.confidence):
        source, tags = split_tags(answer.source, has_tags)
        cells = on_one_line(source), on_one_line(answer.text), tags, " ".join(flags)
        row = dict(zip(REVIEW_COLUMNS, cells, strict=False))
        rows.append(row | {"line": answer.row.line or None, MARK: round(answer.confidence, 4)})
    write_rows(file, [name for name in REVIEW_COLUMNS if has_tags or name != "tags"], rows)


def _unseen_notice(translator: Translator, document: Document) -> str | None:
    """Counts the approved rows from which the model could still learn."""
    # A dictionary does not show which of its entries a person has approved.
    if translator.corrections is None or not document.blanks or document.dictionary:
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
            f"{left[0].source!r:.40}{f' ({first_lines(lines)})' if lines else ''}. With "
            "`review`, a table lists them with the flag `unwritten`."
        )
