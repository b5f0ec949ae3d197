"""What becomes of a model's translations when its sources are written as people type them.

Each disturbance changes the held-out sources in a way that keeps their meaning. docs/names.md has
the results. The names, numbers and files are invented.
"""

import argparse
import random
import re
import runpy
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

import kseq2seq as ks

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", type=Path)
parser.add_argument("pairs", type=Path, help="held-out pairs, such as the folder's valid.jsonl")
parser.add_argument("--name", default="Tom", help="a common name, as the sources spell it")
parser.add_argument("--exports", action="store_true", help="also run both exports on every kind")
args = parser.parse_args()

model, draw = ks.load(args.model), random.Random(0)
sources, references = ks.read_table(args.pairs).references()
samples = {}


def translate(texts):
    """The outputs. Some of each call's texts are kept, for the exports to be compared on."""
    outputs = model.translate(texts, verbose=False)
    samples.update(zip(texts[:20], outputs, strict=False))
    return outputs


def show(kind, are_right, meaning):
    print(f"{kind}: {np.mean(are_right):.1%} of {len(are_right):,} {meaning}")


def chrf(outputs, rows):
    """Ignoring case and a final stop."""

    def plain(text):
        return text.lower().rstrip(". ")

    return ks.metrics.chrf(
        [*map(plain, outputs)], [[*map(plain, references[i])] for i in rows]
    ).score


def with_invisible_mark(text):
    place = draw.randrange(len(text) + 1)
    return text[:place] + draw.choice("\u200e\u200b\xad\ufeff\u2060") + text[place:]


def with_curly_quotes(text):
    return re.sub('"(.*?)"', r"“\1”", text).replace("'", "’")


def title_case(text):
    return " ".join(word[:1].upper() + word[1:] for word in text.split())


clean = translate(sources)
print(f"Clean text, {len(sources):,} sources: {ks.metrics.chrf(clean, references)}")

for kind, disturb in {
    "Invisible marks": with_invisible_mark,
    "Curly quotes": with_curly_quotes,
}.items():
    changed = [(text, o) for s, o in zip(sources, clean, strict=True) if (text := disturb(s)) != s]
    if changed:
        texts, expected = map(list, zip(*changed, strict=True))
        show(kind, np.equal(translate(texts), expected), "give the clean output")

frames = [draw.choice(["{} 🐱", "😊 {}", "{}❤️", "👍🏽{} 👨‍👩‍👧"]) for _ in sources]
texts, expected = ([*map(str.format, frames, side)] for side in (sources, clean))
show("An emoji at an end", np.equal(translate(texts), expected), "give the clean output with it")

for kind, disturb in {
    "Capitals": str.upper,
    "Title Case": title_case,
    "Small letters": str.lower,
    "No final stop": lambda text: text.removesuffix("."),
}.items():
    if len(rows := [i for i, source in enumerate(sources) if disturb(source) != source]) >= 100:
        disturbed = chrf(translate([disturb(sources[i]) for i in rows]), rows)
        print(f"{kind}: chrF {disturbed:.1f} against {chrf([clean[i] for i in rows], rows):.1f}")

# Each source that has a number gets others in its place, and so does the common name.
NUMBERS = [*map(str, range(1, 13)), "20", "100", "1,299.50", "-17", "$47", "₩5,000", "20%", "17~19"]
with_number = [source for source in sources if len(re.findall("[0-9]+", source)) == 1]
name = f"{args.name}(?![a-z])"  # Not the beginning of "Tomorrow".
with_name = [source for source in sources if len(re.findall(name, source)) == 1]
ITEMS = {
    "Numbers": (with_number * 20 + with_name, f"[0-9]+|{name}", NUMBERS),
    "Names and codes": (with_name, name, ["Okafor", "iPhone", "AB-12/X", "https://a.org/b?c=1"]),
    "Joined names": (with_name, name, ["O'Brien", "Jean-Luc", "AT&T", "McKay-D'Arcy"]),
    "File names": (with_name, name, ["example.org", "report_final.pdf", "src/main.py"]),
    "Format strings": (with_name, name, ["%s", "%1$s", "{name}", "{{user.name}}", "%(who)s"]),
}
for kind, (texts, place, choices) in ITEMS.items():
    items = [draw.choice(choices) for _ in texts]
    outputs = translate([re.sub(place, i, t, count=1) for t, i in zip(texts, items, strict=True)])
    counts = [
        len(re.findall(rf"(?<![0-9]){re.escape(item)}(?![0-9])", output))
        for item, output in zip(items, outputs, strict=True)
    ]
    show(kind, np.equal(counts, 1), "hold it once")

rows = [i for i, source in enumerate(sources) if len(source.split()) >= 3]
for kind, frame, wanted in [
    ("Tags around a word", "<b>{}</b>", "[^<>]*<b>[^<>]*</b>[^<>]*"),
    ("An emoji inside", "🐱 {}", "[^🐱]*🐱[^🐱]*"),
]:
    texts = []
    for words in (sources[i].split() for i in rows):
        place = draw.randrange(1, len(words) - 1)
        texts.append(" ".join([*words[:place], frame.format(words[place]), *words[place + 1 :]]))
    outputs = translate(texts)
    show(kind, [bool(re.fullmatch(wanted, output)) for output in outputs], "hold it once, in order")
    bare = chrf([re.sub("</?b>|🐱", "", output) for output in outputs], rows)
    print(f"  Without it, chrF {bare:.1f} against {chrf([clean[i] for i in rows], rows):.1f}")

finished = [i for i, source in enumerate(sources) if source[-1] in ".!?"]
triples = [draw.sample(finished, 3) for _ in range(200)]
texts, expected = ([" ".join(side[i] for i in t) for t in triples] for side in (sources, clean))
show("Three sentences", np.equal(translate(texts), expected), "give the three clean outputs")

if args.exports:
    with tempfile.TemporaryDirectory() as folder:
        model.export(f"{folder}/served", verbose=False)
        model.export(f"{folder}/lite", "litert", verbose=False)
        served = tf.saved_model.load(f"{folder}/served")
        lite = runpy.run_path(f"{folder}/lite/translate.py")["Translator"]()
        for kind, outputs in {
            "The SavedModel": [text.decode() for text in served.serve([*samples])["text"].numpy()],
            "LiteRT": lite.translate([*samples]),
        }.items():
            show(kind, np.equal(outputs, [*samples.values()]), "equal `translate`'s")
