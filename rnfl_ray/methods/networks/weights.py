"""Networks to and from a model's safetensors. Several have the prefixes `member.0.` and so on."""

from collections.abc import Sequence

import safetensors.torch
from torch import Tensor, nn

from rnfl_ray.core.errors import UsageError
from rnfl_ray.methods.base import Method
from rnfl_ray.methods.model import Model
from rnfl_ray.methods.model_files import bytes_of

Weights = dict[str, Tensor]
_MEMBER = "member."


def pack_weights(members: Sequence[Weights]) -> bytes:
    prefixes = [f"{_MEMBER}{number}." for number in range(len(members))] if members[1:] else [""]
    return safetensors.torch.save(
        {
            prefix + name: tensor.cpu().contiguous()
            for prefix, weights in zip(prefixes, members, strict=True)
            for name, tensor in weights.items()
        }
    )


def load_networks(model: Model, method: Method | None = None) -> nn.ModuleList:
    """Into networks of the model's own method, or of one with other settings. Most have one."""
    networks = nn.ModuleList()
    try:
        for weights in _unpack(bytes_of(model.weights)):
            networks.append((method or model.method).network())
            networks[-1].load_state_dict(weights)
    except (RuntimeError, safetensors.SafetensorError) as error:
        raise UsageError(
            f"The weights of {model.name} do not fit the method {model.method.name}. "
            "Copy or train the model again."
        ) from error
    return networks


def _unpack(packed: bytes) -> list[Weights]:
    weights = safetensors.torch.load(packed)
    members: dict[str, Weights] = {}
    for name, tensor in weights.items():
        if name.startswith(_MEMBER):
            _, number, own_name = name.split(".", 2)
            members.setdefault(number, {})[own_name] = tensor
    return [members[number] for number in sorted(members)] or [weights]
