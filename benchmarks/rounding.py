"""How far int8 in the shipped graph of `boundary-net` moves global thickness, against torch."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.targets import report
from rnfl_ray.core.scan import Geometry, Scan
from rnfl_ray.methods.model import load_model
from rnfl_ray.methods.runtimes.onnx_runtime import OnnxRuntime
from rnfl_ray.methods.runtimes.torch_runtime import TorchRuntime
from rnfl_ray.oct.lines import remove_lines
from rnfl_ray.oct.window import UM_PER_ROW
from rnfl_ray.readers.pictures import decode_image


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scans", type=Path, help="a folder of pictures of scans")
    parser.add_argument("--axial-um-per-px", type=float, default=UM_PER_ROW)
    arguments = parser.parse_args()

    model, geometry = load_model("boundary-net"), Geometry(arguments.axial_um_per_px)
    scans = (Scan(decode_image(path.read_bytes()), geometry) for path in arguments.scans.iterdir())
    windows = np.stack([model.method.prepare(remove_lines(scan))[0] for scan in scans])
    runtimes = (OnnxRuntime(model, threads=1), TorchRuntime(model, use_gpu=False, threads=1))
    rounded, exact = (runtime(windows)["rows"] for runtime in runtimes)
    ilm, rnfl, *_ = (rounded - exact).mean(axis=2).T
    moved = np.abs(rnfl - ilm) * UM_PER_ROW
    report(
        [
            (f"mean movement over {len(moved)} scans, µm", moved.mean(), "at most", 0.1),
            ("largest movement, µm", moved.max(), "at most", 0.4),
        ]
    )


if __name__ == "__main__":
    main()
