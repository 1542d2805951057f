"""What runs a model: ONNX Runtime on a CPU, and torch on a GPU or for a model without a graph."""

from rnfl_ray.core.extras import require_extra
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.runtimes.gpus import has_usable_gpu, unusable_gpu_note
from rnfl_ray.methods.runtimes.runtime import Runtime

__all__ = ["Runtime", "check_can_run", "has_usable_gpu", "load_runtime", "unusable_gpu_note"]


def check_can_run(model: Model) -> None:
    """Raise a `UsageError` with the install line if the model needs torch and torch is missing."""
    if not model.has_graph:
        require_extra("gpu", f"The model {model.name} has no exported graph, so scoring with it")


def load_runtime(model: Model, *, use_gpu: bool, threads: int) -> Runtime:
    """Load a model's network. Raises a `UsageError` if the model's files do not fit its method."""
    # Each library is imported only when it is chosen, because torch takes seconds to import.
    if model.has_graph and not use_gpu:
        from rnfl_ray.methods.runtimes.onnx_runtime import OnnxRuntime

        return OnnxRuntime(model, threads)
    check_can_run(model)
    require_extra("gpu", "Scoring on a GPU")
    from rnfl_ray.methods.runtimes.torch_runtime import TorchRuntime

    return TorchRuntime(model, use_gpu=use_gpu, threads=threads)
