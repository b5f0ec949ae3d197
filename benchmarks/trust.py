"""How far a model can be trusted, on held-out pairs: names and numbers, confidence, and the flags.

docs/mistakes.md has the method. The names, codes and addresses are invented.
"""

import argparse
import random
import re
import string
from pathlib import Path

import numpy as np

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("pairs", type=Path, help="held-out pairs, such as the folder's valid.jsonl")
parser.add_argument("--name", default="Tom", help="a common name, as the sources spell it")
args = parser.parse_args()

model, draw = ks.load(args.model), random.Random(0)
sources, references = ks.read_table(args.pairs).references()


def invented_word():
    return "".join(
        draw.choice("bdjkmnprstvz") + draw.choice("aeiou") for _ in range(draw.randint(3, 4))
    )


KINDS = {
    "names": lambda: invented_word().title(),
    "numbers": lambda: f"{draw.randint(1_000, 999_999):,}",
    "codes": lambda: (
        "".join(draw.choices(string.ascii_uppercase, k=2)) + f"-{draw.randint(100, 9999)}"
    ),
    "addresses": lambda: (
        f"https://{invented_word()}.example/{invented_word()}?id={draw.randint(1, 99)}"
    ),
}


def chrf(outputs):
    return np.array(
        [ks.metrics.chrf([o], [r]).score for o, r in zip(outputs, references, strict=True)]
    )


def area_under_curve(of_good, of_bad):
    """The chance that a good output is given a higher value than a bad one."""
    return np.mean(np.greater.outer(of_good, of_bad))


flagged = [(best, best.flags) for [best] in model.search(sources)]
outputs = [best.text for best, _ in flagged]
print(f"{len(sources):,} sources: {ks.metrics.chrf(outputs, references)}")

# In each source that holds the common name once, something unseen takes its place.
frames = [(s, o) for s, o in zip(sources, outputs, strict=True) if s.count(args.name) == 1]
for kind, invent in KINDS.items() if frames else ():
    items = [invent() for _ in frames]
    texts = [s.replace(args.name, item) for (s, _), item in zip(frames, items, strict=True)]
    found = model.translate(texts, verbose=False)
    kept = [
        len(re.findall(rf"(?<!\w){re.escape(item)}(?!\w)", text)) == 1
        for item, text in zip(items, found, strict=True)
    ]
    named_back = [text.replace(item, "Tom") for item, text in zip(items, found, strict=True)]
    answers = [references[sources.index(source)] for source, _ in frames]
    scores = (ks.metrics.chrf(x, answers).score for x in (named_back, [o for _, o in frames]))
    print(
        "{}: {:.1%} of {} come through; with Tom put back, chrF {:.1f} against {:.1f}".format(
            kind, np.mean(kept), len(kept), *scores
        )
    )
    print("  ", texts[0], "→", found[0])

scores, confidence = chrf(outputs), np.array([best.confidence for best, _ in flagged])
is_right = np.array(
    [output in answers for output, answers in zip(outputs, references, strict=True)]
)
area = area_under_curve(confidence[is_right], confidence[~is_right])
print(f"Confidence tells exact outputs from others with an AUC of {area:.2f}.")
for fifth, rows in enumerate(np.array_split(np.argsort(confidence), 5), 1):
    print(
        f"  fifth {fifth}: mean chrF {scores[rows].mean():.0f}, {is_right[rows].mean():.0%} exact"
    )

# A model of single sentences tends to drop one of two, which gives the flag something to find.
doubles = [f"{one} {other}" for one, other in zip(sources[:200], sources[::-1], strict=False)]
lengths = [len(one) + len(other) for one, other in zip(outputs[:200], outputs[::-1], strict=False)]
doubled = [(best, best.flags) for [best] in model.search(doubles, split_sentences=False)]
is_short = np.array(
    [len(best.text) < 0.7 * n for (best, _), n in zip(doubled, lengths, strict=True)]
)
is_flagged = np.array(["dropped" in flags for _, flags in flagged])
caught = np.array(["dropped" in flags for _, flags in doubled])[is_short]
print(f"`dropped` flags {is_flagged.mean():.1%} of the sources.")
print(f"  Their mean chrF is {scores[is_flagged].mean():.0f}, against {scores.mean():.0f} of all.")
print(
    f"  Of {len(caught)} joined sentences whose output is 30% short, it flags {caught.mean():.0%}."
)
