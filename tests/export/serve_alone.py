"""Wears on a SavedModel of digits, with TensorFlow alone: `serving.py FOLDER`. Prints JSON."""

import json
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import tensorflow as tf
import tensorflow_text  # noqa: F401

served = tf.saved_model.load(sys.argv[1])


def serve(*texts):
    return [text.decode() for text in served.serve(tf.constant(texts, tf.string))["text"].numpy()]


def peak_after(calls):
    for _ in range(calls):
        serve(" ".join(random.choices("0123456789", k=random.randint(0, 12))))
    # Not `getrusage`, whose peak starts at that of the parent process.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


report = {
    "blank": serve(" "),
    "empty": serve(),
    "invalid": serve(b"1 \xff 2", "1 \ufffd 2".encode()),
}
with suppress(tf.errors.InvalidArgumentError):
    report["long"] = serve("1 " * 2000)
with ThreadPoolExecutor(8) as pool:
    report["threads"] = [*pool.map(serve, [f"{n // 10} {n % 10}" for n in range(100)])]
report["memory"] = [peak_after(1000), peak_after(9000)]
print(json.dumps(report))
