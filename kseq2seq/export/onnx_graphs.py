"""The networks for ONNX Runtime: `encode.onnx`, `step.onnx`, and the `weights.bin` that they share.

A converter would store a weight once for each use, and tied embeddings have three. So the graphs
are traced with the weights as inputs, and each of those is then pointed at its place in the file.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx.helper import make_node

from kseq2seq.export.signatures import Signatures, Specs, Tensors

_OPSET = 17
_WEIGHTS_FILE = "weights.bin"


class _StoredWeight(NamedTuple):
    """What a graph needs in order to read one weight."""

    tensors: list[onnx.TensorProto]
    """References into the file."""

    nodes: list[onnx.NodeProto]
    """The operations, if any, that turn those into floats. A runtime does them when it loads."""


def write_onnx_graphs(groups: dict[str, Signatures], folder: Path, int8: bool) -> None:
    """Writes two graphs for each group of members, and the weights."""
    listed = (weight for group in groups.values() for weight in group.weights)
    weights, models = {f"weight_{index}": weight for index, weight in enumerate(listed)}, {}
    for prefix, group in groups.items():
        models[f"{prefix}encode"] = converted(group.encode, group.encode_inputs(None), weights)
        models[f"{prefix}step"] = converted(group.step, group.step_inputs(), weights)
    with (folder / _WEIGHTS_FILE).open("wb") as file:
        stored = {name: _store(name, each.numpy(), int8, file) for name, each in weights.items()}
    for name, model in models.items():
        _replace_inputs(model.graph, stored)
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())


def converted(
    function: Callable[..., Tensors], specs: Specs, weights: dict[str, keras.Variable]
) -> onnx.ModelProto:
    """The function in ONNX. Its inputs are its arguments, and then the weights that it reads."""

    def with_weights(arguments: Tensors, values: Tensors) -> Tensors:
        with keras.StatelessScope([(weights[name], value) for name, value in values.items()]):
            return function(**arguments)

    weight_specs = {name: tf.TensorSpec(w.shape, w.dtype, name) for name, w in weights.items()}
    traced = tf.function(with_weights, autograph=False).get_concrete_function(specs, weight_specs)
    given = [x for x in traced.inputs if x.dtype != tf.resource]  # Any other variable is frozen.
    inputs = [x.name for x in given if x.op.name in specs or x.consumers()]
    # In ONNX, an output cannot have the name of an input.
    outputs = {
        x.name: f"next_{name}" if name in specs else name
        for name, x in traced.structured_outputs.items()
    }
    traced.graph.clear_collection("table_initializer")  # It would warn of the tokenizers' tables.
    simplified = tf2onnx.tf_loader.from_function(traced, inputs, [*outputs])
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(simplified, name="")
        # tf2onnx's own optimizers are left out. One of them drops a reshape that is still needed,
        # and a runtime does their work anyway.
        translated = tf2onnx.tfonnx.process_tf_graph(
            graph,
            opset=_OPSET,
            input_names=inputs,
            output_names=[*outputs],
            tensors_to_rename={name: name.removesuffix(":0") for name in inputs} | outputs,
            custom_op_handlers={"UnsortedSegmentSum": (_as_scatter, [])},
        )
    model = translated.make_model("kseq2seq")
    if lacking := _foreign_operations(model.graph):
        raise ValueError(
            f"A layer of this model uses {', '.join(sorted(lacking))}, which ONNX lacks. "
            "Write it with other operations, or export a SavedModel."
        )
    return model


def _foreign_operations(graph: onnx.GraphProto) -> set[str]:
    """Those of TensorFlow's operations that tf2onnx has left as they were, also inside loops."""
    inner = [each.g for node in graph.node for each in node.attribute if each.HasField("g")]
    own = {node.op_type for node in graph.node if not onnx.defs.has(node.op_type)}
    return own.union(*map(_foreign_operations, inner))


def _as_scatter(graph: Any, node: Any, *_: Any) -> None:
    """The copy gate's sum, as one `ScatterElements`. tf2onnx cannot convert it for a matrix."""
    flat = graph.make_const(f"{node.name}/flat", np.array([-1], np.int64)).output[0]
    values, places, size = (graph.make_node("Reshape", [x, flat]).output[0] for x in node.input)
    shape = graph.make_node("Cast", [size], {"to": onnx.TensorProto.INT64}).output[0]
    zeros = graph.make_node("ConstantOfShape", [shape]).output[0]
    graph.remove_node(node.name)
    inputs = [zeros, places, values]
    graph.make_node("ScatterElements", inputs, {"reduction": "add"}, outputs=node.output)


def _store(name: str, weight: np.ndarray, int8: bool, file: BinaryIO) -> _StoredWeight:
    """Appends a weight to the file. In eight bits, each row of a matrix has a scale of its own."""
    if not (int8 and weight.ndim == 2):
        return _StoredWeight([_appended(name, weight, file)], [])
    scales = np.abs(weight).max(axis=1, keepdims=True).clip(min=1e-30) / 127
    return _StoredWeight(
        tensors=[
            _appended(f"{name}_int8", np.round(weight / scales).astype(np.int8), file),
            _appended(f"{name}_scales", scales, file),
        ],
        nodes=[
            make_node("Cast", [f"{name}_int8"], [f"{name}_float"], to=onnx.TensorProto.FLOAT),
            make_node("Mul", [f"{name}_float", f"{name}_scales"], [name]),
        ],
    )


def _appended(name: str, array: np.ndarray, file: BinaryIO) -> onnx.TensorProto:
    """Writes an array, and gives a tensor that refers to it."""
    tensor = onnx.numpy_helper.from_array(array, name)
    file.write(bytes(-file.tell() % 64))  # A runtime may read the numbers where they lie.
    onnx.external_data_helper.set_external_data(
        tensor, _WEIGHTS_FILE, offset=file.tell(), length=array.nbytes
    )
    file.write(tensor.raw_data)
    tensor.ClearField("raw_data")
    return tensor


def _replace_inputs(graph: onnx.GraphProto, stored: dict[str, _StoredWeight]) -> None:
    """Makes the graph read its weights from the file."""
    for argument in [each for each in graph.input if each.name in stored]:
        tensors, nodes = stored[argument.name]
        graph.input.remove(argument)
        graph.initializer.extend(tensors)
        for position, node in enumerate(nodes):
            graph.node.insert(position, node)
