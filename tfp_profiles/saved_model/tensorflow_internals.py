"""Every use of TensorFlow outside its public `tf.*` API: graph rewriting, device settings and protobuf classes.

These have no compatibility guarantee, so check this module first after a TensorFlow upgrade.
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.tensor_pb2 import TensorProto as TensorProto
from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef as SignatureDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.eager import context
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tensorflow.python.grappler import tf_optimizer

Tensors = dict[str, tf.Tensor]

# None of these passes depends on the device.
_GRAPPLER_PASSES = (
    "pruning",
    "function",
    "debug_stripper",
    "constfold",
    "shape",
    "arithmetic",
    "dependency",
    "common_subgraph_elimination",
)


def freeze_function(
    function: Callable[[Tensors], Tensors], specs: Mapping[str, tf.TensorSpec], device: str
) -> Callable[[Tensors], Tensors]:
    """Returns `function` as one optimized, inlined graph on `device`, with its variables as constants.

    Optimizing at export saves seconds in every process that loads the model.
    """
    traced = tf.function(function, autograph=False).get_concrete_function(dict(specs))
    frozen = convert_variables_to_constants_v2(traced)
    output_names = [tensor.name for tensor in frozen.outputs]
    meta_graph = tf.compat.v1.train.export_meta_graph(
        graph_def=frozen.graph.as_graph_def(), graph=frozen.graph
    )
    # Grappler preserves the nodes of this collection and their dependencies.
    meta_graph.collection_def["train_op"].node_list.value.extend(output_names)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.optimizers.extend(_GRAPPLER_PASSES)
    config.graph_options.rewrite_options.meta_optimizer_iterations = 2
    graph_def = tf_optimizer.OptimizeGraph(config, meta_graph)

    @tf.function(input_signature=[dict(specs)], autograph=False)
    def run(inputs: Tensors) -> Tensors:
        input_map = {old.name: new for old, new in zip(frozen.inputs, tf.nest.flatten(inputs), strict=True)}
        with tf.device(device):
            outputs = tf.graph_util.import_graph_def(graph_def, input_map, output_names, name="")
        for new, old in zip(outputs, traced.outputs, strict=False):
            new.set_shape(old.shape)
        return tf.nest.pack_sequence_as(traced.structured_outputs, outputs)

    return run


def get_process_config() -> tf.compat.v1.ConfigProto:
    """Returns a copy of what the process set through `tf.config`. It initializes no device."""
    return context.context().config


def get_device_scope() -> str:
    """Returns the device of the calling thread's enclosing `tf.device` block, or "" outside any."""
    return context.context().device_name


def read_saved_model(model_directory: Path) -> SavedModel:
    return SavedModel.FromString((model_directory / "saved_model.pb").read_bytes())


def prune_saved_model(model_directory: Path) -> None:
    """Removes the nodes and attributes that no signature needs, so that the model loads faster."""
    saved_model = read_saved_model(model_directory)
    (meta_graph,) = saved_model.meta_graphs
    # Python's loader looks these up to rebuild custom gradients.
    captured_tensors = [node.captured_tensor.name for node in meta_graph.object_graph_def.nodes]
    for function in meta_graph.graph_def.library.function:
        _remove_unreachable_nodes(function, captured_tensors)
        for node in function.node_def:
            # A loader infers shapes again, except through a call to another function.
            if "_output_shapes" in node.attr and not any(a.HasField("func") for a in node.attr.values()):
                del node.attr["_output_shapes"]
    (model_directory / "saved_model.pb").write_bytes(saved_model.SerializeToString(deterministic=True))
    # The fingerprint is optional, and its checksums describe the unpruned graph.
    (model_directory / "fingerprint.pb").unlink(missing_ok=True)


def extract_signature_graph(
    graph_def: tf.compat.v1.GraphDef, signature: SignatureDef
) -> tf.compat.v1.GraphDef:
    """Returns the nodes of `graph_def` that `signature` needs, with the functions that they call."""
    tensor_names = [tensor.name for tensor in (*signature.inputs.values(), *signature.outputs.values())]
    reachable = _find_reachable_nodes(graph_def.node, tensor_names)
    subgraph = tf.compat.v1.GraphDef(
        node=[node for node in graph_def.node if node.name in reachable], versions=graph_def.versions
    )
    unvisited_functions = {function.signature.name: function for function in graph_def.library.function}
    stack = list(subgraph.node)
    while stack:
        for attribute in stack.pop().attr.values():
            if function := unvisited_functions.pop(attribute.func.name, None):
                subgraph.library.function.append(function)
                stack += function.node_def
    return subgraph


def _find_reachable_nodes(nodes: Iterable[tf.compat.v1.NodeDef], tensor_names: Iterable[str]) -> set[str]:
    """Returns the names of the nodes that `tensor_names` depend on."""
    inputs_by_node = {node.name: node.input for node in nodes}
    reachable, stack = set(), list(tensor_names)
    while stack:
        name = stack.pop().removeprefix("^").partition(":")[0]
        if name not in reachable:
            reachable.add(name)
            stack += inputs_by_node.get(name, [])
    return reachable


def _remove_unreachable_nodes(function: FunctionDef, preserved_tensors: list[str]) -> None:
    """Tracing leaves such nodes: a joint distribution, for example, adds an unused sample."""
    reachable = _find_reachable_nodes(
        function.node_def, [*preserved_tensors, *function.ret.values(), *function.control_ret.values()]
    )
    for index in reversed(range(len(function.node_def))):
        if function.node_def[index].name not in reachable:
            del function.node_def[index]
