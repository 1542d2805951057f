"""The optional parts of the install, and the line that adds each."""

from importlib.util import find_spec
from typing import Literal

from rnfl_ray.core.errors import UsageError

Extra = Literal["train", "gpu", "evaluate", "registry"]

_MODULES: dict[Extra, tuple[str, ...]] = {
    "train": ("torch", "timm", "onnx", "onnxscript", "mlflow", "sklearn", "statsmodels"),
    "evaluate": ("sklearn", "statsmodels"),
    "registry": ("mlflow",),
    "gpu": ("torch", "timm"),
}


def install_line(name: Extra) -> str:
    return f'pip install "rnfl_ray[{name}]"'


def missing_modules(name: Extra) -> list[str]:
    """The modules of an extra that are not installed. Looking for them imports none."""
    return [module for module in _MODULES[name] if find_spec(module) is None]


def require_extra(name: Extra, purpose: str) -> None:
    """Raise a `UsageError` with the install line unless the extra is installed.

    `purpose` starts the message's sentence, as "Training" does.
    """
    if missing := missing_modules(name):
        raise UsageError(
            f"{purpose} needs packages that are not installed ({', '.join(missing)}). "
            f"Run: {install_line(name)}"
        )
