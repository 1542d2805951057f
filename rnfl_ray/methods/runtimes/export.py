"""Export a model's network, with its read-out, as the graph that ONNX Runtime runs."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rnfl_ray.core.geometry import SPECTRALIS_ROWS, SPECTRALIS_UM_PER_PX
from rnfl_ray.core.photo import Disc, DiscPhoto
from rnfl_ray.core.scan import Geometry, Scan
from rnfl_ray.methods.base import Arrays, Method
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.runtimes.onnx_runtime import OnnxRuntime
from rnfl_ray.methods.runtimes.torch_runtime import WholeNetwork
from rnfl_ray.methods.scan_method import ScanMethod
from rnfl_ray.oct.simulator.anatomy import Group, grow_retina
from rnfl_ray.oct.simulator.scanner import Display, scan_retina
from rnfl_ray.sources.files import check_size

logger = logging.getLogger(__name__)

_OPSET = 18
_MOST_EXAMPLES = 8
# Two runtimes add in different orders, and some methods round their outputs to float16.
_TOLERANCE = 2e-3
# A read-out that picks a row can pick its neighbour when the two are tied.
_MOST_TIED_SHARE = 0.002


def export_graph(model: Model, examples: np.ndarray | None = None) -> Model:
    """The model with a graph, or unchanged if it cannot be exported or the graph differs from it.

    `examples` are prepared images, stacked. The graph must predict them, and two made-up images,
    as torch does.
    """
    try:
        images = _made_up_images(model.method)
        if examples is not None:
            images = np.concatenate([images, examples[:_MOST_EXAMPLES]])
        network = WholeNetwork(model)
        with torch.no_grad():
            expected = [network(torch.tensor(image[None])) for image in images]
        graph = to_onnx(network, torch.tensor(images[:1]), list(expected[0]))
        check_size(len(graph))  # A larger file could not be read again.
        exported = model.with_graph(graph)
        runtime = OnnxRuntime(exported, threads=1)
        for image, outputs in zip(images, expected, strict=True):
            _check_same(runtime(image[None]), outputs)
    except Exception as error:  # A method's own code can fail to export in any way.
        logger.info("The model %s stays on torch: %s", model.name, error)
        return model
    return exported


def to_onnx(
    network: nn.Module, example: Tensor, outputs: Sequence[str], free_axes: Sequence[int] = ()
) -> bytes:
    """A graph for inputs of the example's shape, which may differ only along `free_axes`."""
    with _quietly():
        program: Any = torch.onnx.export(
            network,
            (example,),
            input_names=["images"],
            output_names=outputs,
            opset_version=_OPSET,
            dynamic_shapes=[dict.fromkeys(free_axes, torch.export.Dim.DYNAMIC)],
            dynamo=True,
            verbose=False,
        )
    # The exporter notes stack traces, which hold the paths of the machine that trained the model.
    proto = program.model_proto
    graph = proto.graph
    for part in (proto, graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    graph.ClearField("value_info")
    return bytes(proto.SerializeToString())


def _check_same(found: Arrays, expected: dict[str, Tensor]) -> None:
    for name, tensor in expected.items():
        wanted = tensor.numpy()
        if (found[name].shape, found[name].dtype) != (wanted.shape, wanted.dtype):
            raise ValueError(f"the graph gives {name} in another shape or type")
        differs = ~np.isclose(found[name], wanted, _TOLERANCE / 20, _TOLERANCE)
        if differs.mean() > _MOST_TIED_SHARE:
            raise ValueError(f"the graph's {name} differs from torch's")


def _made_up_images(method: Method) -> np.ndarray:
    """Two prepared images, which show the exporter the shape of the method's input."""
    rng = np.random.default_rng(0)
    make = _made_up_scan if isinstance(method, ScanMethod) else _made_up_photo
    return np.stack([method.prepare(make(rng))[0] for _ in range(2)])


def _made_up_scan(rng: np.random.Generator) -> Scan:
    retina = grow_retina(rng, Group.HEALTHY)
    scan = scan_retina(rng, retina, Display.FOURTH_ROOT, SPECTRALIS_ROWS, SPECTRALIS_UM_PER_PX)
    return Scan(scan.pixels, Geometry(SPECTRALIS_UM_PER_PX))


def _made_up_photo(rng: np.random.Generator) -> DiscPhoto:
    """A bright spot on a noisy orange ground."""
    side = 512
    disc, field = Disc(side / 2, side / 2, side / 6), Disc(side / 2, side / 2, side)
    distance = np.hypot(*(np.indices((side, side)) - side / 2)) / disc.diameter
    light = 1 + np.exp(-4 * distance**2) + rng.normal(0, 0.1, distance.shape)
    rgb = (light[..., None] * rng.uniform([90, 50, 20], [120, 80, 40])).clip(0, 255)
    return DiscPhoto(rgb.astype(np.uint8), disc, field, mirrored=False)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns about its own insides, and prints the graph when it fails."""
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(level)
