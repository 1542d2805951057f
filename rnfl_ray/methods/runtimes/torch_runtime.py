"""Run a model in torch: on a GPU in half precision, or on a CPU if the model has no graph."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from rnfl_ray.methods.base import Arrays
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.networks.devices import to_network_input
from rnfl_ray.methods.networks.weights import load_networks
from rnfl_ray.methods.runtimes.runtime import Runtime

_GPU_BATCH = 64


class WholeNetwork(nn.Module):
    """A model from its prepared uint8 images to its predictions. Its graph is an export of this."""

    def __init__(self, model: Model, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        members = load_networks(model)
        self.network = _with_norms_folded(members if len(members) > 1 else members[0])
        _set_precision(self.network, dtype)
        self._method, self._dtype = model.method, dtype
        self.eval()

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        return self._method.predict(self.network, to_network_input(images, self._dtype))


class TorchRuntime(Runtime):
    """`dtype` replaces the device's usual precision, for methods that allow half precision."""

    def __init__(
        self, model: Model, *, use_gpu: bool, threads: int, dtype: torch.dtype | None = None
    ) -> None:
        torch.set_num_threads(threads)
        self.batch_size = _GPU_BATCH if use_gpu else model.method.cpu_batch
        self._device = torch.device("cuda" if use_gpu else "cpu")
        dtype = dtype or (torch.float16 if use_gpu else torch.float32)
        network = WholeNetwork(model, dtype if model.method.half_precision else torch.float32)
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def _run(self, images: np.ndarray) -> Arrays:
        # `torch.tensor` copies, which it must: arrays from Ray's object store are read-only.
        outputs = self._network(torch.tensor(np.ascontiguousarray(images), device=self._device))
        return {name: output.cpu().numpy() for name, output in outputs.items()}


def _set_precision(network: nn.Module, dtype: torch.dtype) -> None:
    """Batch normalisations stay in float32, because their variances can overflow float16."""
    for module in network.modules():
        if not isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            for tensor in (*module.parameters(recurse=False), *module.buffers(recurse=False)):
                if tensor.is_floating_point():
                    tensor.data = tensor.data.to(dtype)


def _with_norms_folded(network: nn.Module) -> nn.Module:
    """Fold each plain batch normalisation into the convolution before it."""
    for block in list(network.eval().modules()):
        if isinstance(block, nn.Sequential):
            for position in range(1, len(block)):
                convolution, norm = block[position - 1], block[position]
                if isinstance(convolution, nn.Conv2d) and type(norm) is nn.BatchNorm2d:
                    block[position - 1] = fuse_conv_bn_eval(convolution, norm)
                    block[position] = nn.Identity()
    return network
