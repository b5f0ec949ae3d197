"""OpenNMT-tf: its model's `train` and `infer` as graphs, on batches that are made already."""

import tempfile
from functools import cache

import opennmt
import tensorflow as tf
from harness import JOB, padded, serve, stepper

SOS, EOS = 1, 2
model = opennmt.models.SequenceToSequence(
    opennmt.inputters.WordEmbedder(256),
    opennmt.inputters.WordEmbedder(256),
    opennmt.encoders.LSTMEncoder(1, JOB["encoder_units"], bidirectional=True, dropout=0.3),
    opennmt.decoders.AttentionalRNNDecoder(1, 256, opennmt.layers.DenseBridge, dropout=0.3),
    share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
)
with tempfile.NamedTemporaryFile("w") as file:
    print("<blank>", "<s>", "</s>", *range(4, JOB["vocabulary_size"]), sep="\n", file=file)
    file.flush()
    paths = {"source_vocabulary": file.name, "target_vocabulary": file.name}
    model.initialize(paths, {"label_smoothing": 0.1, "average_loss_in_time": True})
    optimizer = tf.keras.optimizers.legacy.Adam(global_clipnorm=1)
    model.create_variables(optimizer)
IDS, LENGTHS = tf.TensorSpec([None, None], tf.int64), tf.TensorSpec([None], tf.int32)


@tf.function(input_signature=[IDS, LENGTHS, IDS, LENGTHS])
def train(sources, source_lengths, targets, target_lengths):
    labels = {"ids": targets[:, :-1], "ids_out": targets[:, 1:], "length": target_lengths - 1}
    return model.train({"ids": sources, "length": source_lengths}, labels, optimizer)


@cache
def inference(beam_size):
    @tf.function(input_signature=[IDS, LENGTHS, tf.TensorSpec([], tf.int32)])
    def infer(sources, lengths, length):
        model.params |= {"beam_width": beam_size, "length_penalty": 1.0}
        model.params |= {"maximum_decoding_length": length, "minimum_decoding_length": length}
        return model({"ids": sources, "length": lengths})[1]["length"]

    return infer


def train_batch(sources, targets):
    train(*padded(sources, after=[EOS]), *padded(targets, [SOS], [EOS])).numpy()


def decode(sources, beam_size, length):
    return int(inference(beam_size)(*padded(sources, after=[EOS]), length)[0, 0])


serve(model.count_params, stepper(train_batch), decode, {})
