"""Dates as people write them to ISO dates, and a picture of the attention. Under a minute."""

import argparse
import datetime
import random
from pathlib import Path

import kseq2seq as ks  # Before Keras, so that it can leave the idle lines out of the log.

# isort: split
import keras

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("dates.png"), help="the picture")
args = parser.parse_args()
keras.utils.set_random_seed(0)

FORMATS = ["%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%b %d %Y", "%d %B %Y", "%B %d, %Y"]
days = [
    datetime.date(1950, 1, 1) + datetime.timedelta(n) for n in random.sample(range(30_000), 3300)
]
written = [day.strftime(random.choice(FORMATS)) for day in days]
train, valid, _ = ks.Corpus(written, [day.isoformat() for day in days]).split(valid=300)

model = ks.Seq2Seq(
    ks.Encoder(32, cell="gru", dropout=0),
    ks.Decoder(64, cell="gru", attention="bahdanau", dropout=0),
    ks.CharacterTokenizer.train(train.sources + train.targets),
    embedding_dim=32,
)
model.compile(ks.CosineAdamW(0.02), metrics=["accuracy"])
model.fit(train, epochs=7)

errors = ks.metrics.sequence_error_rate(model.translate(valid.sources), valid.targets)
print(f"Of {len(valid)} new dates, {errors.score:.1f}% are wrong.")

texts = ["September 21, 1987", "21.09.1987"]
found = model.search(texts, return_attention=True)
named = {f"{text} → {best.text}": best for text, [best] in zip(texts, found, strict=True)}
ks.plots.attention(named).savefig(args.out)
print(f"{args.out} shows where the model looked while it wrote each character.")
