"""What the workers share. It runs in each toolkit's environment, on the standard library alone.

A worker reads a task's name and arguments from each line of JSON, and answers with another.
"""

import json
import math
import os
import random
import re
import sys
import time
from pathlib import Path

JOB = json.loads(Path(sys.argv[1]).read_text())
"""The vocabulary, the model's shape, and batches of ids without sos or eos; see `peers.prepare`."""

SOS, EOS = 2, 3
_ANSWERS = os.fdopen(os.dup(1), "w", 1)
os.dup2(2, 1)


def padded(rows, before=(), after=(), pad=0):
    """A rectangle of ids, and the rows' lengths."""
    rows = [[*before, *row, *after] for row in rows]
    width = max(map(len, rows))
    return [row + [pad] * (width - len(row)) for row in rows], [len(row) for row in rows]


def stepper(train_batch):
    """From a function that trains on one batch, one that trains on the next few."""
    batches = iter(JOB["train"] * 100)

    def train(steps):
        tokens = 0
        for _ in range(steps):
            sources, targets = next(batches)
            train_batch(sources, targets)
            tokens += sum(map(len, targets)) + len(targets)
        return tokens

    return train


def learner(train_batch, set_rate, search, model):
    """The tasks of `race.py`, for a PyTorch model.

    Args:
        train_batch: Takes one step.
        set_rate: Sets the learning rate.
        search: From sources to the ids of their outputs, by the toolkit's own beam search.
        model: It is saved at the end, for the comparison of searches.
    """
    import torch

    def learn(rate, first, last, total):
        """Some steps of a schedule like kseq2seq's."""
        batches = list(JOB["train"])
        random.Random(first).shuffle(batches)
        for step, batch in zip(range(first, last), batches, strict=False):
            warm_up = min(200, total / 10)
            decay = (1 + math.cos(math.pi * max(0, step - warm_up) / (total - warm_up))) / 2
            set_rate(rate * min(1, (step + 1) / warm_up) * decay)
            train_batch(*batch)

    def load(path):
        # By the base class, since OpenNMT-py's own method reads only its checkpoints.
        torch.nn.Module.load_state_dict(model, torch.load(path))

    return {
        "learn": learn,
        "translate": lambda: [ids for sources in JOB["valid"] for ids in search(sources)],
        "save": lambda path: torch.save(model.state_dict(), path),
        "load": load,
    }


def peak_gigabytes():
    """Of this process alone. `getrusage` would give at least the peak of its parent."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e6


def serve(parameters, train, decode, more_tasks, warm_up_steps=10):
    """Runs tasks until the input ends.

    Args:
        parameters: Returns how many weights the model has.
        train: From a number of steps to the real target tokens that they held.
        decode: `decode(sources, beam_size, length)` writes exactly `length` tokens for each
            source, and returns the length of the first output.
        more_tasks: Further tasks, by name.
        warm_up_steps: After how many steps training is steady.
    """

    def decode_all(batches, beam_size):
        for sources, length in batches:
            written = decode(sources, beam_size, length)
            assert abs(written - length) <= 1, (written, length)
        return sum(len(sources) for sources, _ in batches)

    tasks = {
        "cold": lambda: decode_all(JOB["singles"][:1], 5),
        "warm up": lambda: train(warm_up_steps),
        "train": lambda: train(JOB["steps"]),
        "beam": lambda: decode_all(JOB["decode"], 5),
        "greedy": lambda: decode_all(JOB["decode"], 1),
        "one": lambda: decode_all(JOB["singles"], 5),
        "parameters": parameters,
        "memory": peak_gigabytes,
    }
    for line in sys.stdin:
        started = time.perf_counter()
        name, *arguments = json.loads(line)
        amount = (tasks | more_tasks)[name](*arguments)
        print(json.dumps([amount, time.perf_counter() - started]), file=_ANSWERS)
