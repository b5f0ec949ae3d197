"""The browser's beam search, in Node.js, against the one in NumPy. A table is the model."""

import itertools
import json

import numpy as np
import pytest
from javascript import node
from toys import PLAINEST, tiny_model

import kseq2seq as ks
from kseq2seq.engines.bans import Bans
from kseq2seq.engines.numpy_beam import beam_search, best_extensions
from kseq2seq.export.description import ban_tables, write_description
from kseq2seq.export.web import spelling_tables

STATES = 307
"""With few states, two outputs would take the same steps in another order, and tie."""

SEARCH = """({ beamSearch }, model, table, jobs) => Promise.all(jobs.map(([source, options]) => {
    const logProbs = table.map((row) => Float32Array.from(row));
    let states = [source.length];
    const step = async (prefixes) => {
        states = prefixes.map(({ parent, ids }) =>
            (3 * states[parent] + (ids.at(-1) ?? model.sos)) % table.length);
        return { logProbs: states.map((state) => logProbs[state]), attention: [] };
    };
    return beamSearch(model, step, source, options);
}))"""


class TableEngine:
    """The same model as in `SEARCH`: a state, which each token changes, picks a table's row."""

    def __init__(self, table):
        self.table = table

    def encode(self, ids):
        return {"state": np.array([ids.shape[1] - 1])}

    def step(self, inputs):
        states = (3 * inputs["state"] + inputs["token"]) % STATES
        return {"state": states, "log_probs": self.table[states]}


def test_the_browsers_beam_finds_what_pythons_finds(tmp_path):
    tokenizer = ks.SubwordTokenizer.train(["a b"], placeholders=True)
    names = ks.Placeholders.for_names(ks.Corpus(["a"], ["b"]))
    translator = tiny_model(
        tokenizer=tokenizer, placeholders=names, made_up=0.1, **PLAINEST
    ).translator
    write_description(translator, tmp_path, translator.options({}), "onnx")
    model = json.loads((tmp_path / "text.json").read_text("utf-8"))
    model |= {"spelling": spelling_tables(translator.graphs.spelling), "length_slack": 2}
    model["length_ratio"] = 1.5
    eos, placeholders = model["eos"], model["placeholders"]

    # The likely tokens are those that the rules of an output have something to say about.
    likely = ["<unk>", "</s>", "▁", "a", "b", "<0xEA>", "<0xF0>", "<0xB0>", "<0x9F>"]
    logits = np.random.default_rng(0).normal(0, 1.5, [STATES, tokenizer.vocabulary_size])
    logits[:, [*map(tokenizer.vocabulary.index, likely), *placeholders]] += 7
    table = np.float32(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))

    sources = [[9], [9, 9], [9] * 5, placeholders[:1], [9, *placeholders[:2]], placeholders * 2]
    jobs = [
        (source, {"beam_size": beam_size, "n_best": n_best, "length_penalty": penalty})
        for source, (beam_size, n_best), penalty in itertools.product(
            sources, [(1, 1), (2, 1), (3, 3), (8, 3)], [0.0, 0.6, 1.0]
        )
    ]
    found = node("beam.js", SEARCH, model, table.tolist(), jobs)
    bans = Bans(ban_tables(translator.graphs), placeholders)
    for (source, options), outputs in zip(jobs, found, strict=True):
        parts = TableEngine(table), bans, ks.SearchOptions(**options)
        limit = np.ceil(1.5 * (len(source) + 1)).astype(int) + 2
        [expected] = beam_search(*parts, np.array([[*source, eos]]), np.array([limit]))
        assert [tuple(each["ids"]) for each in outputs] == [tuple(each.ids) for each in expected], (
            options
        )
        assert [each["score"] for each in outputs] == pytest.approx([x.score for x in expected])
    assert {each["ids"][-1] == eos for outputs in found for each in outputs} == {True, False}


@pytest.mark.parametrize("size", [3, 40, 700, 1001])
def test_the_best_extensions_are_those_of_a_full_sort(size):
    draw = np.random.default_rng(size)
    scores, bases = draw.normal(size=[9, size]), draw.normal(size=[4, 3])
    rows = np.array([[0, 1, 2], [3, 0, 0], [4, 5, 6], [7, 8, 0]])
    bases[1, 1:] = bases[3, 2] = -np.inf  # These places are empty.
    totals, parents, columns = best_extensions(scores, rows, bases, 10)
    expected = -np.sort(-(scores[rows] + bases[..., None]).reshape(4, -1))[:, :10]
    assert totals[:, : expected.shape[1]].tolist() == expected.tolist()
    base_of = np.full(9, 0.0)
    base_of[rows[np.isfinite(bases)]] = bases[np.isfinite(bases)]
    is_real = np.isfinite(totals)
    assert (scores[parents, columns] + base_of[parents])[is_real] == pytest.approx(totals[is_real])
