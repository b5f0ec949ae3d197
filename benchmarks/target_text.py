"""What `target_text` gains: for old spellings with a word list, and for Multi30k with German text.

A finished run is kept, and only scored again. docs/few-pairs.md has the method and the results.
"""

import argparse
import sys
import unicodedata
from pathlib import Path

import kseq2seq as ks

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import corpora  # noqa: E402

SPELLINGS = {"slovene": ("slovene-goo300k-bohoric", "sl"), "german": ("german-ridges", "de")}
TASKS = [f"{name}-{size}" for size in (1000, 10000) for name in SPELLINGS] + ["multi30k"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with histnorm/ and multi30k/")
parser.add_argument("--out", type=Path, default=Path("runs/target_text"))
parser.add_argument("--only", nargs="+", choices=TASKS, default=TASKS)
parser.add_argument("--minutes", type=float, default=20, help="Multi30k's budget with the text")
args = parser.parse_args()


def tokens(name):
    """In lower case and without punctuation, as the published figures have them."""
    lines = (args.data / "histnorm" / name).read_text("utf-8").lower().splitlines()
    rows = [unicodedata.normalize("NFC", line).split("\t") for line in lines]
    rows = [
        row
        for row in rows
        if len(row) == 2
        and all(any(unicodedata.category(c)[0] not in "PZ" for c in x) for x in row)
    ]
    return ks.Corpus(*zip(*rows, strict=True))


def spellings(task):
    language, size = task.split("-")
    name, code = SPELLINGS[language]
    pairs, test = tokens(f"{name}.train.txt"), tokens(f"{name}.dev.txt")
    train, valid = pairs[: int(size)], pairs[int(size) : int(size) + 600]
    word_list, out = args.data / "histnorm" / f"combined.{code}.uniq", args.out / task
    model = ks.train(train, out, valid=valid, target_text=word_list)
    words = sorted(set(test.sources))
    for label, system, options in [
        ("the pairs alone", ks.load(out / "stages/model-1"), {}),
        ("and back-translation", ks.load(out / "stages/with-text-1"), {}),
        ("and the list's ranking", model, {"memory": False}),
        ("and the training pairs as a memory", model, {}),
    ]:
        outputs = system.translate(words, split_sentences=False, verbose=False, **options)
        output_of = dict(zip(words, outputs, strict=True))
        right = sum(output_of[source] == target for source, target in test)
        print(
            f"{task}, {label}: {100 * right / len(test):.1f}% of the tokens are right", flush=True
        )


def multi30k(task):
    train, valid, test = corpora.multi30k(args.data / "multi30k")
    text = {"target_text": train.targets[4000:], "minutes": args.minutes}
    for label, settings in {"with": text, "without": {}}.items():
        out = args.out / f"{task}-{label}"
        model = ks.train(train[:4000], out, valid=valid, tokenize="none", **settings)
        bleu = ks.evaluate(model, test, tokenize="none")["bleu"]
        print(f"{task}, {label} the text: test BLEU {bleu:.1f}", flush=True)


for task in args.only:
    (multi30k if task == "multi30k" else spellings)(task)
