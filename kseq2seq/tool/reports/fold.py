"""One fold of an audit, as a process: it trains without some rows, and then judges those rows.

    python -m kseq2seq.tool.reports.fold FOLDER

`auditing` has written the folder's job and its pairs, and reads the verdicts.
"""

import json
import os
import signal
import sys
import threading
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from kseq2seq.common.writing import write_private
from kseq2seq.folder import read_json
from kseq2seq.pairs.corpus import Corpus, from_json_lines
from kseq2seq.translator.baselines import rival_outputs
from kseq2seq.translator.translator import Translator


def main(folder: Path) -> None:
    """Trains, or resumes, and writes `verdicts.json`."""
    job = read_json(folder / "job.json")
    from kseq2seq.tool.runs.training import train  # It takes seconds, which a kill may cut short.

    parts: dict[str, Any] = {file.stem: from_json_lines(file) for file in folder.glob("*.jsonl")}
    for pairs in parts.values():
        pairs.reading = job["reading"]
    model = train(out=folder / "run", verbose=0, **parts, **job["arguments"]).translator
    held_out, sources = parts["valid"], parts["valid"].references().sources
    outputs = model.translate(held_out.sources, memory=False, verbose=False)
    doubt = _doubt_of_words if job["has_words"] else _doubt_of_sentences
    output_of = dict(zip(held_out.sources, outputs, strict=True))
    verdicts = {
        "suggestions": outputs,
        "doubts": doubt(model, held_out, outputs).tolist(),
        "outputs": {"model": [*map(output_of.get, sources)], **rival_outputs(held_out, model)},
    }
    write_private(folder / "verdicts.json", json.dumps(verdicts))


def _doubt_of_words(model: Translator, pairs: Corpus, outputs: list[str]) -> np.ndarray:
    """log P(the model's output) − log P(the row's target)."""
    return _log_probs(model, pairs.sources, outputs) - _log_probs(
        model, pairs.sources, pairs.targets
    )


def _doubt_of_sentences(model: Translator, pairs: Corpus, _: list[str]) -> np.ndarray:
    """How little a target owes to its source: 0 is usual, and 1 if others explain it as well.

    A sentence has many right translations, so an unlikely one need not be wrong.
    """
    others = [np.roll(np.array(pairs.sources, object), len(pairs) * n // 3) for n in (1, 2)]
    unrelated = np.mean([_log_probs(model, [*each], pairs.targets) for each in others], axis=0)
    gains = _log_probs(model, pairs.sources, pairs.targets) - unrelated
    gains /= [len(target) for target in pairs.targets]
    return 1 - gains / max(np.median(gains), 1e-9)


def _log_probs(model: Translator, sources: list[str], targets: list[str]) -> np.ndarray:
    return np.array([score.log_prob for score in model.score(sources, targets, verbose=False)])


def _stop_with_the_audit() -> None:
    """The audit holds the other end of standard input, which closes however the audit ends."""
    os.read(0, 1)
    os._exit(128 + signal.SIGHUP)  # The last checkpoint is whole, and the folder's lock ends too.


if __name__ == "__main__":
    threading.Thread(target=_stop_with_the_audit, daemon=True).start()
    warnings.simplefilter("ignore")
    try:
        main(Path(sys.argv[1]))
    except (ValueError, OSError) as error:
        sys.exit(str(error))
