"""English spelling to pronunciation, on the CMU Pronouncing Dictionary. In under two minutes."""

import argparse
from pathlib import Path

import kseq2seq as ks  # Before TensorFlow, so that it can leave the idle lines out of the log.

# isort: split
import keras
import pronunciations
import tensorflow as tf

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--out", type=Path, default=Path("runs/quickstart"))
parser.add_argument("--epochs", type=int, default=2)
parser.add_argument("--words", type=int, help="use only this many words")
args = parser.parse_args()
keras.utils.set_random_seed(0)

# Pairs such as ("cat", "K AE T").
train, valid, test = pronunciations.read(args.words).split(valid=0.01, test=0.03)
# The few long words are not trained on, since they would need a shape of batch of their own.
lengths = [max(len(word), len(phones.split())) for word, phones in train]
train = train.select(i for i, length in enumerate(lengths) if length <= 14)

model = ks.Seq2Seq(
    encoder=ks.Encoder(128, dropout=0),
    decoder=ks.Decoder(128, attention="monotonic", readout="deep", dropout=0),
    source_tokenizer=ks.CharacterTokenizer.train(train.sources, lowercase=True),
    target_tokenizer=ks.WordTokenizer.train(train.targets),
    embedding_dim=64,
)
model.compile(ks.CosineAdamW(7e-3), precision="auto")
model.fit(
    train,
    batch_size=128,
    epochs=args.epochs,
    # Told how short the run is, `fit` sorts the words into few shapes of batch for XLA to compile.
    steps_per_epoch=len(train) // 128,
    callbacks=[ks.MetricCallback(valid, ks.metrics.sequence_error_rate)],
)

words, references = test.references()
outputs = model.translate(words)
print(f"\nOn {len(words):,} held-out words:")
print(f"  word error rate   {ks.metrics.sequence_error_rate(outputs, references).score:.1f}%")
print(f"  phone error rate  {ks.metrics.token_error_rate(outputs, references).score:.1f}%\n")

invented = ["blorfing", "snazzlewick", "quindle", "phlegmatron", "thrumbly"]
for word, phones in zip(invented, model.translate(invented), strict=True):
    print(f"  {word:12} {phones}")

args.out.mkdir(parents=True, exist_ok=True)
model.save(args.out / "model.keras")
model.export(args.out / "serving")
served = tf.saved_model.load(args.out / "serving")
print("It says:", served.serve(["tensorflow"])["text"].numpy()[0].decode())
