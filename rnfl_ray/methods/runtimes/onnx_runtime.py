"""Run exported graphs on a CPU. This is the only module that imports ONNX Runtime."""

import os

# ONNX Runtime sends telemetry and stores a device id, unless this is set before its import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

from rnfl_ray.core.errors import UsageError
from rnfl_ray.methods.base import Arrays
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.runtimes.runtime import Runtime

_FATAL_ERRORS_ONLY = 4


class GraphSession:
    """An ONNX graph with one input, which gives its outputs by name."""

    def __init__(self, graph: bytes, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = _FATAL_ERRORS_ONLY  # Other errors are raised anyway.
        # Threads that spin while they wait take their cores from the decoders.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        # A graph can name files to read tensors from, which must lie in the folder given here.
        # Nothing lies in a file, so giving one keeps a stranger's graph from reading anything.
        options.add_session_config_entry("session.load_model_format", "ONNX")
        options.add_session_config_entry(
            "session.model_external_initializers_file_folder_path", __file__
        )
        self._session = onnxruntime.InferenceSession(
            graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
        (self._input,) = (given.name for given in self._session.get_inputs())
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, values: np.ndarray) -> Arrays:
        outputs = self._session.run(self._outputs, {self._input: values})
        return dict(zip(self._outputs, outputs, strict=True))


class OnnxRuntime(Runtime):
    """Runs a model's graph on one image at a time, so that no result depends on its batch."""

    batch_size = 1

    def __init__(self, model: Model, threads: int) -> None:
        graph = model.graph
        assert graph is not None
        try:
            self._session = GraphSession(graph, threads)
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise UsageError(
                f"The graph of {model.name} cannot be loaded ({error}). "
                "Copy or train the model again."
            ) from error

    def _run(self, images: np.ndarray) -> Arrays:
        return self._session(images)
