"""What a word list gains for old spellings, and untranslated text or a dictionary for Multi30k.

A finished run is kept, and only scored again. docs/few-pairs.md has the method and the results.
"""

import argparse
import sys
import unicodedata
from pathlib import Path

import numpy as np

import kseq2seq as ks
from kseq2seq.data.alignment import learn_lexicon

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import corpora  # noqa: E402

SPELLINGS = {"slovene": ("slovene-goo300k-bohoric", "sl"), "german": ("german-ridges", "de")}
TASKS = [f"{name}-{size}" for size in (1000, 10000) for name in SPELLINGS]
TASKS += ["multi30k-alone", "multi30k-text", "multi30k-dictionary"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with histnorm/ and multi30k/")
parser.add_argument("--out", type=Path, default=Path("runs/few_pairs"))
parser.add_argument("--only", nargs="+", choices=TASKS, default=TASKS)
parser.add_argument("--minutes", type=float, default=20, help="Multi30k's budget with the text")
parser.add_argument("--models", type=int, default=1, help="for the spellings")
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
    model = ks.train(train, out, valid=valid, target_text=word_list, models=args.models)
    words = sorted(set(test.sources))
    members = [ks.load(folder) for folder in sorted(out.glob("stages/with-text-*"))]
    for label, system, options in [
        ("the pairs alone", ks.load(out / "stages/model-1"), {}),
        ("and back-translation", ks.Ensemble(members), {}),
        ("and the list's ranking", model, {"memory": False}),
        ("and the training pairs as a memory", model, {}),
    ]:
        outputs = system.translate(words, split_sentences=False, verbose=False, **options)
        output_of = dict(zip(words, outputs, strict=True))
        right = sum(output_of[source] == target for source, target in test)
        print(
            f"{task}, {label}: {100 * right / len(test):.1f}% of the tokens are right", flush=True
        )


def dictionary(pairs):
    """Each source word with the target word that IBM Model 1 finds for it at least twice."""
    source, target = (ks.WordTokenizer.train(side) for side in (pairs.sources, pairs.targets))
    ids = zip(source.to_ids(pairs.sources), target.to_ids(pairs.targets), strict=True)
    best = learn_lexicon([*ids]).best(1)
    is_word = np.minimum(best.sources, best.targets) >= source.first_text_id
    kept = is_word & (best.counts >= 2)
    return ks.Corpus(
        [source.vocabulary[i] for i in best.sources[kept]],
        [target.vocabulary[i] for i in best.targets[kept]],
    )


def multi30k(task):
    """4,000 pairs drawn at random, and something that is made of the other 25,000."""
    pairs, valid, test = corpora.multi30k(args.data / "multi30k")
    others, train, _ = pairs.split(valid=4000)
    settings = {}
    if task == "multi30k-text":
        settings = {"target_text": others.targets, "minutes": args.minutes}
    if task == "multi30k-dictionary":
        settings = {"extra_pairs": dictionary(others)}
    model = ks.train(train, args.out / task, valid=valid, tokenize="none", **settings)
    print(f"{task}: test BLEU {ks.evaluate(model, test, tokenize='none')['bleu']:.1f}", flush=True)


for task in args.only:
    (multi30k if task.startswith("multi30k") else spellings)(task)
