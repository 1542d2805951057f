"""Export the shipped models' graphs again, as is needed after a change to a network's code."""

import sys

import numpy as np
import onnx
from onnx import helper, numpy_helper

from recipes.quick_graph import quick_graph
from rnfl_ray.methods.model import SHIPPED, load_model, shipped_names
from rnfl_ray.methods.runtimes.export import export_graph

LARGE_TENSOR_VALUES = 2000


def with_shipped_graph(model):
    if model.method.name == "boundary-net":
        return model.with_graph(quick_graph(model))
    return model.with_graph(stored_in_half(export_graph(model).graph))


def stored_in_half(graph):
    """The weights ship twice, so a large graph stores them in float16.

    ONNX Runtime widens them again as it loads the graph, and computes in float32.
    """
    proto = onnx.load_from_string(graph)
    for tensor in proto.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        is_kernel = values.dtype == np.float32 and values.ndim == 4
        if is_kernel and values.size > LARGE_TENSOR_VALUES:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            widen = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            proto.graph.node.insert(0, widen)
    return proto.SerializeToString()


if __name__ == "__main__":
    for name in sys.argv[1:] or shipped_names():
        with_shipped_graph(load_model(name)).save(SHIPPED / name)
