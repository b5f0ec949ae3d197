"""English to German on Multi30k. If it is interrupted, run it again to resume."""

import argparse
from pathlib import Path

import corpora
import keras
import tensorflow as tf

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--data", type=Path, help="a folder with the tokenised files; else downloaded")
parser.add_argument("--out", type=Path, default=Path("runs/multi30k"))
parser.add_argument("--epochs", type=int, default=12)
parser.add_argument("--attention", default="multi-head", help="such as general or bahdanau")
args = parser.parse_args()

keras.utils.set_random_seed(0)
train, valid, test = corpora.multi30k(args.data)
tokenizer = ks.SubwordTokenizer.train(train.sources + train.targets, vocabulary_size=6000)

model = ks.Seq2Seq(ks.Encoder(256), ks.Decoder(256, attention=args.attention), tokenizer)
model.summary()
model.compile(precision="auto")
model.fit(
    train,
    validation_data=valid,
    epochs=args.epochs,
    callbacks=[ks.BLEUCallback(valid, tokenize="none", samples=1), ks.Checkpoint(args.out)],
    verbose=2,
)

outputs = model.translate(test.sources, beam_size=5)
print("test2016, beam 5:", ks.metrics.bleu(outputs, test.targets, tokenize="none"))

reloaded = keras.saving.load_model(args.out / "model.keras")
print("The reloaded model agrees:", reloaded.translate(test.sources, beam_size=5) == outputs)

model.export(args.out / "serving", beam_size=5)
served = tf.saved_model.load(args.out / "serving")
batches = tf.data.Dataset.from_tensor_slices(test.sources).batch(50)
texts = [text.decode() for batch in batches for text in served.serve(batch)["text"].numpy()]
print("The SavedModel agrees:", texts == outputs)
