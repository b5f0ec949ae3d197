"""A model of words on whole sentences, against the same model on their words one by one.

The pairs are running tokens, as in the historical corpora of Bollmann (2019). They are joined as
people write: with a capital first, and no space before punctuation. docs/names.md has the results.
"""

import argparse
import re
from pathlib import Path

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("pairs", type=Path, help="held-out tokens, in the order of their text")
args = parser.parse_args()

model, tokens = ks.load(args.model), ks.read_table(args.pairs)
ends = [index + 1 for index, source in enumerate(tokens.sources) if source in (".", "?", "!")]


def sentences(words):
    texts = (" ".join(words[start:end]) for start, end in zip([0, *ends], ends, strict=False))
    return [re.sub(" (?=[,.;:?!])", "", text[0].upper() + text[1:]) for text in texts]


references = [[sentence] for sentence in sentences(tokens.targets)]
print(f"{len(references):,} sentences, of {ends[-1]:,} tokens")
for name, outputs in {
    "Word by word": sentences(model.translate(tokens.sources, verbose=False)),
    "As running text": model.translate(sentences(tokens.sources), verbose=False),
}.items():
    words = 100 - ks.metrics.token_error_rate(outputs, references).score
    whole = 100 - ks.metrics.sequence_error_rate(outputs, references).score
    print(f"{name}: {words:.1f}% of the words are right, and {whole:.1f}% of the sentences")
