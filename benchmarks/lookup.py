"""A dialogue model against looking up the answer to the most similar training question.

Similarity is the cosine of TF-IDF vectors over character 1- to 3-grams.
"""

import argparse
import math
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import kseq2seq as ks


def ngrams(text):
    return Counter(text[i : i + n] for n in (1, 2, 3) for i in range(len(text) - n + 1))


def most_similar(queries, texts):
    """For each query, the index of a text."""
    postings = defaultdict(list)
    for row, text in enumerate(texts):
        for gram, count in ngrams(text).items():
            postings[gram].append((row, count))
    index, squares = {}, np.zeros(len(texts))
    for gram, found in postings.items():
        (rows, counts), rarity = np.array(found).T, 1 + math.log(len(texts) / len(found))
        squares[rows] += (counts * rarity) ** 2
        index[gram] = rows, counts * rarity**2
    lengths = np.sqrt(squares).clip(1)
    for query in queries:
        products = np.zeros(len(texts))
        for gram, count in ngrams(query).items():
            rows, weights = index.get(gram, ([], 0))
            products[rows] += count * weights
        yield int(np.argmax(products / lengths))


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path, help="a folder of `kseq2seq train`, with its valid.jsonl")
parser.add_argument("pairs", help="the table that it was trained on")
args = parser.parse_args()

valid = ks.read_table(args.run / "valid.jsonl")
train = ks.read_table(args.pairs).without(valid)
questions, references = valid.references()
written = ks.load(args.run).translate(questions)
looked_up = [train.targets[row] for row in most_similar(questions, train.sources)]

known = set(train.targets)
is_known = np.array([not known.isdisjoint(answers) for answers in references])
groups = {"All": is_known | True, "Answer is in training": is_known, "Answer is new": ~is_known}
print("| Questions | Count | Model's chrF | Lookup's | Difference, 95% interval |")
print("|---" * 5 + "|")
for name, members in groups.items():
    sides = (
        [side[i] for i in np.flatnonzero(members)] for side in (written, looked_up, references)
    )
    found = ks.metrics.paired_bootstrap(*sides, metric=ks.metrics.chrf)
    interval = "{:+.1f} to {:+.1f}".format(*found.interval)
    print(f"| {name} | {members.sum()} | {found.first:.1f} | {found.second:.1f} | {interval} |")
