"""Whether this machine has a GPU, and whether a run can use it."""

import os
from functools import cache
from glob import glob

from rnfl_ray.core.extras import install_line, missing_modules

# NVIDIA's driver makes a device file for each GPU. Windows and WSL have only its library.
_DRIVER_FILES = (
    "/dev/nvidia[0-9]*",
    "/usr/lib/wsl/lib/libcuda.so*",
    "C:/Windows/System32/nvcuda.dll",
)


def has_usable_gpu() -> bool:
    """Can torch run on a GPU here? On a machine without one, this does not import torch."""
    return _has_visible_gpu() and not missing_modules("gpu") and _torch_has_cuda()


def unusable_gpu_note() -> str | None:
    """What to tell a user whose machine has a GPU that a run cannot use, or else None."""
    if not _has_visible_gpu() or has_usable_gpu():
        return None
    if missing_modules("gpu"):
        return f"This machine has a GPU that the run cannot use. To use it: {install_line('gpu')}"
    return (
        "This machine has a GPU that the run cannot use, because this torch has no CUDA or does "
        f"not match the NVIDIA driver. Check the driver, or remove torch and: {install_line('gpu')}"
    )


def _has_visible_gpu() -> bool:
    # CUDA reads the list up to its first invalid entry, so an empty one or "-1" hides every GPU.
    first_visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    is_hidden = not (first_visible.isdigit() or first_visible.startswith(("GPU-", "MIG-")))
    return not is_hidden and any(glob(pattern) for pattern in _DRIVER_FILES)


@cache
def _torch_has_cuda() -> bool:
    import torch

    return torch.cuda.is_available()
