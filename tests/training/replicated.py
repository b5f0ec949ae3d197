"""One short run, on two devices or as one of two workers: `replicated.py KIND FOLDER XLA`."""

import gc
import json
import sys
from pathlib import Path

import keras
import tensorflow as tf
from toys import FEW, PLAINEST, Focused, compiled, tiny_model

import kseq2seq as ks


def take_steps():
    """The least that shows replicas at work: uneven shares of each batch, and clipping."""
    model = compiled(keras.optimizers.SGD(1.0, global_clipnorm=0.05))
    loss = model.fit(FEW, batch_size=5, verbose=0).history["loss"]
    return {"weights": [float(x) for w in model.get_weights() for x in w.flat], "loss": loss}


def train(folder, xla=False, seed=0, stops=True):
    """Batches of five rows, which two replicas cannot share evenly, with clipping at every step."""
    keras.utils.set_random_seed(seed)
    decoder = {"cell": "rnn", "attention": "dot", "input_feeding": False}
    model = tiny_model(kind=Focused, encoder=PLAINEST["encoder"], decoder=decoder)
    optimizer = keras.optimizers.SGD(1.0, weight_decay=0.01, global_clipnorm=0.05, use_ema=True)
    model.compile(optimizer, jit_compile=xla, sampled_softmax=12)

    def stop(epoch, logs):
        model.stop_training = stops and epoch == 1

    callbacks = [
        ks.MetricCallback(FEW, "chrf"),
        ks.Checkpoint(folder, monitor="val_loss"),
        keras.callbacks.CSVLogger(Path(folder, f"log-{model.replicas.is_chief}.csv")),
        keras.callbacks.LambdaCallback(on_epoch_end=stop),
    ]
    options = {"batch_size": 5, "epochs": 4, "callbacks": callbacks, "verbose": 0}
    history = model.fit(FEW, validation_data=FEW, **options).history
    return model, {"history": history, "outputs": model.translate(FEW.sources[:3])}


if __name__ == "__main__":
    kind, folder, xla = sys.argv[1:]
    if xla == "False":  # As in conftest.py. The slow case, with XLA, keeps a user's settings.
        gc.disable()
        tf.debugging.disable_traceback_filtering()
        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
    if kind != "workers":
        [cpu] = tf.config.list_physical_devices("CPU")
        tf.config.set_logical_device_configuration(
            cpu, [tf.config.LogicalDeviceConfiguration()] * 2
        )
        strategy, index = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), 0
    else:
        strategy = tf.distribute.MultiWorkerMirroredStrategy()
        index = strategy.cluster_resolver.task_id
    with strategy.scope():
        # The second worker has another seed, and only it asks to stop.
        options = {"xla": xla == "True", "seed": index, "stops": kind == "devices" or index == 1}
        report = take_steps() if kind == "steps" else train(folder, **options)[1]
    print(json.dumps(report))
