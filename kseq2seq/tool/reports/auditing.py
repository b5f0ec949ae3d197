"""`audit`: cross-validation, and the rows that models which never saw them dispute.

A model that has trained on a typo has learned it. So the rows are dealt into folds, and each fold
is judged by a model of the others. `fold` does that, and `findings` makes the table.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kseq2seq.common import checks
from kseq2seq.common.checks import FilePath
from kseq2seq.common.progress import Progress
from kseq2seq.common.writing import OutputKind, make_folder, replacing, write_private
from kseq2seq.folder import RunFolder, read_json
from kseq2seq.pairs.corpus import Corpus, write_json_lines
from kseq2seq.pairs.gaps import job_notice
from kseq2seq.pairs.twins import draw_folds
from kseq2seq.tool.documents.table import read_if_path
from kseq2seq.tool.reports import findings
from kseq2seq.tool.reports.outputs import SUFFIXES, checked_file, write_rows
from kseq2seq.tool.reports.scoring import checked_corpus
from kseq2seq.tool.runs.lanes import count_lanes
from kseq2seq.tool.runs.planning import plan
from kseq2seq.tool.runs.settings import checked_settings
from kseq2seq.tool.runs.target_text import read_target_text
from kseq2seq.training.identity import describe
from kseq2seq.translator.baselines import counted

_FOLDS = 3
_FEWEST_SOURCES = 10 * _FOLDS

_TABLE = OutputKind("an audit", rb"\A.{0,9}line\W.*\Wsuggestion\W.*\Wdoubt\W", is_for_editing=True)


def audit(
    corpus: Corpus | FilePath,
    out: FilePath,
    *,
    preset: str = "auto",
    extra_pairs: Corpus | FilePath | None = None,
    target_text: Iterable[str] | FilePath | None = None,
    verbose: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Writes a table of the rows that may be wrong, the most doubtful first, and gives the score.

    Three models train side by side, each on two thirds of the pairs. Until they have finished they
    are kept in a folder beside `out`, and the same call resumes them.

    The result has the `metric`, its `score` over all rows and that score's `interval`, the scores
    of the `baselines`, the number of rows `listed` for each reason, and `notices`.

    Args:
        corpus: The pairs, or the path of a table. It is only read.
        out: A `.csv`, `.tsv` or `.jsonl` file.
        **settings: These, and the other arguments, are those of `train`.
    """
    corpus, given = checked_corpus(corpus).filled(), checked_settings(settings)
    table = checked_file("out", out, SUFFIXES, _TABLE, corpus)
    if (count := len(corpus.references().sources)) < _FEWEST_SOURCES:
        raise ValueError(
            f"An audit needs at least {_FEWEST_SOURCES} different sources; {corpus.origin} has "
            f"{count}. Add pairs."
        )
    checks.reject_if_given(
        "the judged rows may not choose an epoch.", patience=given.get("patience")
    )
    planned = plan(corpus, preset, None, given)
    seed, by_target = planned.settings.seed, planned.preset.startswith("translation")
    folds = [*map(corpus.select, draw_folds(corpus, _FOLDS, seed, by_target=by_target))]

    arguments: dict[str, Any] = {"preset": planned.preset, **given}
    arguments |= {"keep_last": True, "metric": "loss"}
    steps = planned.settings.steps_per_epoch
    if steps and given.keys().isdisjoint({"epochs", "steps_per_epoch", "minutes"}):
        # A fold has fewer pairs, and judges as well after half the steps that `train` would take.
        arguments |= {"epochs": planned.settings.epochs, "steps_per_epoch": (steps + 1) // 2}
    if target_text is not None:
        arguments["target_text"] = read_target_text(target_text)
    job = {"arguments": arguments, "reading": corpus.reading, "has_words": planned.has_words}
    work = table.with_name(f"{table.name}.folds")
    with Progress(sys.stderr if verbose else None) as progress, RunFolder(work).locked():
        progress.say(f"Read {len(corpus):,} pairs from {corpus.origin}.")
        folders = [work / f"fold-{number}" for number in range(1, _FOLDS + 1)]
        for folder, held_out in zip(folders, folds, strict=True):
            parts = {"corpus": corpus.without(held_out), "valid": held_out}
            if extra_pairs is not None:
                parts["extra_pairs"] = read_if_path(extra_pairs)
            _prepare(folder, job, parts)
        _run([x for x in folders if not (x / "verdicts.json").exists()], progress)
        verdicts = [read_json(folder / "verdicts.json") for folder in folders]

        judged = sum(folds[1:], folds[0])
        suggestions, doubts = (
            [x for fold in verdicts for x in fold[k]] for k in ("suggestions", "doubts")
        )
        rows = findings.listed_rows(judged, suggestions, doubts, planned)
        with replacing(table, _TABLE) as scratch:
            is_wide = "paradigms" in corpus.reading
            write_rows(scratch, findings.columns(planned.settings.tags, is_wide), rows)
        for folder in folders:
            shutil.rmtree(folder)
    if not any(work.iterdir()):
        work.rmdir()

    scorer, results = planned.scorers[planned.metric], {}
    for name in verdicts[0]["outputs"]:
        results[name] = scorer(
            *counted([x for fold in verdicts for x in fold["outputs"][name]], judged)
        )
    result, job_scored = results.pop("model"), job_notice(folds[0], corpus.without(folds[0]))
    return {
        "metric": planned.metric,
        "score": result.score,
        "interval": result.interval,
        "baselines": {name: each.score for name, each in results.items()},
        "listed": {name: sum(row["reason"] == name for row in rows) for name in findings.REASONS},
        "notices": [*corpus.notes, *filter(None, [job_scored])],
    }


def _prepare(folder: Path, job: dict[str, Any], parts: dict[str, Corpus]) -> None:
    """Writes a fold's job, unless it has begun with the same. One of other pairs starts anew."""
    job = job | {"pairs": describe(parts)}
    if (file := folder / "job.json").exists():
        if read_json(file) == json.loads(json.dumps(job)):
            return
        shutil.rmtree(folder)
    elif folder.exists() and any(x.suffix != ".jsonl" for x in folder.iterdir()):
        raise ValueError(f"{folder} is not a fold of an audit. Name another `out`.")
    make_folder(folder)
    for name, pairs in parts.items():
        write_json_lines(folder / f"{name}.jsonl", pairs)
    write_private(file, json.dumps(job))


def _run(waiting: list[Path], progress: Progress) -> None:
    """Runs each fold in a process. Three share two cores, rather than leave one idle at the end."""
    lanes, running = count_lanes(), dict[Path, Any]()
    at_once = _FOLDS if lanes > 1 else 1
    threads = {"TF_NUM_INTRAOP_THREADS": str(max(1, lanes // _FOLDS))}
    folders = [*waiting]
    try:
        while waiting or running:
            if waiting and len(running) < at_once:
                folder = waiting.pop(0)
                command = [sys.executable, "-m", "kseq2seq.tool.reports.fold", str(folder)]
                with (folder / "log.txt").open("wb") as log:
                    running[folder] = subprocess.Popen(
                        command, stdin=subprocess.PIPE, stderr=log, env=threads | os.environ
                    )
            histories = (file for x in folders for file in x.rglob(RunFolder(x).history.name))
            epochs = sum(file.read_bytes().count(b"\n") - 1 for file in histories)
            progress.status = f"Training {len(folders)} models. Epochs done in all: {epochs}"
            time.sleep(0.2)
            for folder in [x for x, process in running.items() if process.poll() is not None]:
                (ended := running.pop(folder)).stdin.close()
                if ended.returncode:
                    log_text = (folder / "log.txt").read_text("utf-8", "replace")
                    reason = log_text.strip().rpartition("\n")[2]
                    raise ValueError(f"The audit's {folder.name} has failed: {reason}")
    finally:
        for process in running.values():
            process.terminate()  # It saves its work first.
        for process in running.values():
            process.wait()
            process.stdin.close()
