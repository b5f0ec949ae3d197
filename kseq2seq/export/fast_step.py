"""The step of a fast search: `step.onnx` with eight-bit products, over fewer tokens."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

from kseq2seq.engines.graphs import Graphs
from kseq2seq.export.onnx_graphs import converted
from kseq2seq.export.signatures import Signatures
from kseq2seq.text.tokenizer import BYTE_IDS, SPECIAL_TOKENS

_SMALLEST_MATRIX = 20_000
"""With fewer weights, rounding a product's input takes longer than it saves."""


def write_fast_step(graphs: Graphs, signatures: Signatures, folder: Path) -> None:
    """Adds `fast_step.onnx` and the ids of its tokens, once the encoder has been converted."""
    token_ids = _likely_tokens(graphs)
    is_all = len(token_ids) == graphs.tokenizer.vocabulary_size
    step = partial(signatures.step, candidates=None if is_all else token_ids)
    model = converted(step, signatures.step_inputs(), weights={})  # So the weights are constants.
    _multiply_in_eight_bits(model.graph)
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    (folder / "fast_step.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "fast_tokens.npy", token_ids)


def _likely_tokens(graphs: Graphs) -> np.ndarray:
    """The tokens that the training targets held, and those without letters; or else all."""
    known = [member.statistics.target_ids for member in graphs.forward]
    if not all(known) or any(member.network.copy_gate for member in graphs.forward):
        return np.arange(graphs.tokenizer.vocabulary_size)
    plain = graphs.tokenizer.plain
    ids = {*range(len(SPECIAL_TOKENS))}.union(*filter(None, known))
    # Made-up pairs have added placeholders to the targets, with spaces and marks around them.
    ids.update(i for i, token in enumerate(plain.vocabulary) if not any(map(str.isalpha, token)))
    if plain.kind == "subword" and ids.intersection(BYTE_IDS):
        ids.update(BYTE_IDS)  # Any character that is begun can then be ended.
    return np.array(sorted(ids))


def _multiply_in_eight_bits(graph: onnx.GraphProto) -> None:
    """Replaces each product x·W with a large matrix of weights by one of whole numbers:

        x·W ≈ s · (round(x / s) · round(W / t)) · t

    Each row of x has its own scale s, so no result depends on its batch; and each column of W has
    its own t. W keeps to seven bits, since older CPUs add two products in sixteen.
    """
    constants, nodes = {tensor.name: tensor for tensor in graph.initializer}, []
    shared = {"one": np.float32(1), "127": np.float32(127), "128": np.uint8(128)}
    graph.initializer.extend(from_array(value, name) for name, value in shared.items())
    for node in graph.node:
        tensor = constants.get(node.input[1]) if node.op_type == "MatMul" else None
        if tensor is None or np.prod(tensor.dims) < _SMALLEST_MATRIX:
            nodes.append(node)
            continue
        x, matrix, y = node.input[0], to_array(tensor), node.output[0]
        scales = np.abs(matrix).max(axis=0).clip(min=1e-30) / np.float32(63)
        rounded = np.round(matrix / scales).astype(np.int8)
        graph.initializer.extend([from_array(rounded, f"{y}/W"), from_array(scales, f"{y}/t")])
        factors = [f"{y}/x", f"{y}/W", "one", f"{y}/t", "128"]
        nodes += [
            make_node("Abs", [x], [f"{y}/abs"]),
            make_node("ReduceMax", [f"{y}/abs"], [f"{y}/max"], axes=[-1]),
            make_node("Div", [f"{y}/max", "127"], [f"{y}/s"]),
            make_node("Div", [x, f"{y}/s"], [f"{y}/scaled"]),
            make_node("QuantizeLinear", [f"{y}/scaled", "one", "128"], [f"{y}/x"]),
            make_node("MatMulIntegerToFloat", factors, [f"{y}/product"], domain="com.microsoft"),
            make_node("Mul", [f"{y}/product", f"{y}/s"], [y]),
        ]
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in graph.initializer if tensor.name in used]
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
