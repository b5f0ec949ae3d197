"""Inflection and pronunciation with the presets' own settings, beside yoyodyne and Phonetisaurus.

Each result is kept in a file, so the benchmark can be run in parts. docs/words.md has the method.
"""

import argparse
import json
import os
import subprocess
import time
import unicodedata
from pathlib import Path

from peers import install

import kseq2seq as ks

INFLECTED = ("arabic", "finnish", "german", "spanish", "turkish")
TASKS = {
    **{
        f"{name}-{size}": [f"conll2017/{name}-{part}" for part in (f"train-{size}", "dev", "test")]
        for size in ("medium", "low")
        for name in INFLECTED
    },
    **{
        Path(name).name: [f"sigmorphon2021/{name}_{part}.tsv" for part in ("train", "dev", "test")]
        for name in ("low/gre", "low/ice", "low/ita", "low/khm", "low/rum", "kor", "fre")
    },
    **{
        name: [f"dictionaries/{name}_train.dict.gz", None, f"dictionaries/{name}_test.dict.gz"]
        for name in ("bulgarian", "english_nigeria")
    },
    "cmudict": [
        f"cmudict-0.7b/cmudict-0.7b.{x}" for x in ("train-dev-20-21", "train-dev-1-21", "test")
    ],
}

# From the examples in yoyodyne's `configs` folder: class, embedding, hidden size, optimizer, rate,
# batch size, and further arguments.
YOYODYNE = {
    "soft": ("SoftAttentionLSTMModel", 300, 100, "Adadelta", 1.0, 20, {}),
    "pointer": ("PointerGeneratorLSTMModel", 300, 100, "Adam", 0.001, 32, {}),
    "hard": (
        "HardAttentionLSTMModel",
        200,
        400,
        "Adam",
        0.001,
        32,
        {"attention_context": 1, "enforce_monotonic": True},
    ),
}
RIVALRIES = ("german-medium:soft", "german-medium:pointer", "ice:soft", "ice:hard")
RIVALRIES += tuple(f"{task}:phonetisaurus" for task in TASKS if "-" not in task)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="a folder with the files that TASKS names")
parser.add_argument("--out", type=Path, default=Path("runs/words"))
parser.add_argument("--only", nargs="+", choices=[*TASKS, *RIVALRIES], default=[*TASKS, *RIVALRIES])
parser.add_argument("--models", type=int, default=1, help="give each number its own --out")
parser.add_argument("--words", type=int, help="train on so many, and score all others; likewise")
args = parser.parse_args()
args.out.mkdir(parents=True, exist_ok=True)


def read(task):
    features = 2 if "-" in task else None
    train, valid, test = (
        x and ks.read_table(args.data / x, features=features) for x in TASKS[task]
    )
    if args.words:  # `train` then splits its validation words off those few.
        few = train.sample(args.words)
        return few, None, (train + valid + test).without(few)
    return train, valid, test


def ours(task):
    """The outputs for the test words, and the seconds that `train` took."""
    train, valid, test = read(task)
    started = time.perf_counter()
    preset = "words" if train.has_tags else "g2p"
    model = ks.train(train, args.out / task, valid=valid, preset=preset, models=args.models)
    seconds = time.perf_counter() - started
    return model.translate(test.references().sources, verbose=False), seconds


def phonetisaurus(task):
    """The same, with its default joint 8-gram model. It reads NFD, as ours does."""
    train, _, test = read(task)
    python, model = install("phonetisaurus", args.out), args.out / f"{task}.fst"

    def spelled(word):
        return unicodedata.normalize("NFD", word).replace(" ", "-")

    def run(*words):
        command = [python, "-m", "phonetisaurus", *words, "--model", model]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    lexicon = model.with_suffix(".dict")
    lexicon.write_text("".join(f"{spelled(word)} {sounds}\n" for word, sounds in train), "utf-8")
    started = time.perf_counter()
    run("train", lexicon)
    seconds = time.perf_counter() - started
    words = [*map(spelled, test.references().sources)]
    found = run("predict", *words).splitlines()
    print(f"{task}: Phonetisaurus answered in {time.perf_counter() - started - seconds:.1f} s")
    sounds_of = dict(line.partition(" ")[::2] for line in found)
    return [sounds_of.get(word, "") for word in words], seconds


def yoyodyne(task, kind):
    """The same, for its best epoch within five times our time. Its own early stopping is kept."""
    name, embedding, hidden, optimizer, rate, batch_size, further = YOYODYNE[kind]
    train, valid, test = (str(args.data / name) for name in TASKS[task])
    seconds = 5 * json.loads((args.out / f"{task}.json").read_text())["seconds"]
    folder, has_tags = args.out / f"{task}-{kind}", "-" in task
    sizes = {"dropout": 0.3, "embedding_size": embedding, "hidden_size": hidden}
    encoder = {"class_path": "yoyodyne.models.modules.LSTMEncoder", "init_args": sizes}
    stopping = {
        "class_path": "lightning.pytorch.callbacks.EarlyStopping",
        "init_args": {"monitor": "val_loss", "patience": 10},
    }
    config = {
        "seed_everything": 0,
        "data": {
            "model_dir": str(folder),
            "train": train,
            "val": valid,
            "predict": test,
            "batch_size": batch_size,
        }
        | ({"features_col": 3} if has_tags else {"target_sep": " "}),
        "model": {
            "class_path": f"yoyodyne.models.{name}",
            "init_args": further
            | {
                "source_encoder": encoder,
                "features_encoder": has_tags and encoder,
                "decoder_dropout": 0.3,
                "decoder_hidden_size": hidden,
                "embedding_size": embedding,
                "optimizer": {"class_path": f"torch.optim.{optimizer}", "init_args": {"lr": rate}},
            },
        },
        "trainer": {
            "gradient_clip_val": 3,
            "max_epochs": 100,
            "max_time": time.strftime("00:%H:%M:%S", time.gmtime(seconds)),
            "callbacks": [stopping],
            "logger": {"class_path": "lightning.pytorch.loggers.CSVLogger"},
            "enable_progress_bar": False,
        },
        "checkpoint": {
            "dirpath": str(folder),
            "filename": "best",
            "monitor": "val_accuracy",
            "mode": "max",
        },
        "prediction": {"path": str(folder / "outputs.txt")},
    }
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    program = install("yoyodyne", args.out).with_name("yoyodyne")

    def run(*words):
        command = [program, *words, "--config", folder / "config.json"]
        subprocess.run(command, check=True, env=os.environ | {"WANDB_MODE": "disabled"})

    started = time.perf_counter()
    run("fit")
    seconds = time.perf_counter() - started
    run("predict", "--ckpt_path", folder / "best.ckpt")
    return (folder / "outputs.txt").read_text("utf-8").splitlines(), seconds


for name in args.only:
    task, _, kind = name.partition(":")
    if not (file := args.out / f"{name.replace(':', '-')}.json").exists():
        systems = {"": ours, "phonetisaurus": phonetisaurus}
        outputs, seconds = systems[kind](task) if kind in systems else yoyodyne(task, kind)
        errors = ks.metrics.sequence_error_rate(outputs, read(task)[2].references()[1]).score
        file.write_text(json.dumps({"errors": errors, "seconds": seconds}))
    print(
        "{}: {errors:.1f}% of the test words wrong, after {seconds:.0f} s".format(
            name, **json.loads(file.read_text())
        )
    )
