"""kseq2seq, through `fit` and `translate` on text, so its batching and tokenizer are timed too."""

import queue
import sys
import threading

import keras
from harness import JOB, serve

import kseq2seq as ks

tokenizer = keras.saving.deserialize_keras_object(JOB["tokenizer"])
model = ks.Seq2Seq(
    ks.Encoder(JOB["encoder_units"], dropout=0.3),
    ks.Decoder(256, attention="general", dropout=0.3),
    tokenizer,
)
model.compile(precision=sys.argv[2])
orders, reports = queue.Queue(), queue.Queue()


class Pacer(keras.callbacks.Callback):
    """Holds `fit` between the rounds, while the other toolkits run."""

    steps = tokens = 0

    def on_epoch_begin(self, epoch, logs=None):
        self.counted = 0

    def on_train_batch_begin(self, batch, logs=None):
        self.steps = self.steps or orders.get()

    def on_train_batch_end(self, batch, logs=None):
        counted = int(model.metrics[0].count)
        self.steps, self.tokens = self.steps - 1, self.tokens + counted - self.counted
        self.counted = counted
        if not self.steps:
            reports.put(self.tokens)
            self.tokens = 0


fitting = threading.Thread(
    target=lambda: model.fit(ks.Corpus(*JOB["texts"]), epochs=99, callbacks=[Pacer()], verbose=0),
    daemon=True,
)


def train(steps):
    if not fitting.is_alive():
        fitting.start()
    orders.put(steps)
    return reports.get()


def decode(sources, beam_size, length):
    texts = [JOB["text_of"][str(ids)] for ids in sources]
    model.translate(texts, beam_size=beam_size, min_length=length, max_length=length)
    return length


# A whole epoch, so that every shape of batch is compiled.
serve(model.count_params, train, decode, {}, warm_up_steps=JOB["epoch_steps"])
