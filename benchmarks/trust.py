"""How far confidence and the flags can be trusted, on held-out pairs. See docs/mistakes.md."""

import argparse
from pathlib import Path

import numpy as np

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("pairs", type=Path, help="held-out pairs, such as the folder's valid.jsonl")
args = parser.parse_args()

model = ks.load(args.model)
sources, references = ks.read_table(args.pairs).references()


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
