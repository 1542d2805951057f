"""Every method through every interface, beside the stock recipe and its own floors.

Weights do not change the time, so each published method scores with the model of its short, timed
training.
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import pandas as pd
import requests
import s3fs
from threadpoolctl import threadpool_limits

import rnfl_ray
from benchmarks import stock_recipe
from benchmarks.runs import (
    OPTIONS,
    Timed,
    distinct_cohort,
    large_photos,
    score_copies,
    simulated_scans,
    timed_score,
)
from benchmarks.storage import seaweedfs
from benchmarks.targets import report
from rnfl_ray.core.geometry import Modality, Stated
from rnfl_ray.engine.models import resolve_model
from rnfl_ray.engine.tuning import LEAN_PROCESS
from rnfl_ray.methods.lookup import method_types
from rnfl_ray.methods.model import load_model, shipped_names
from rnfl_ray.readers.pictures import decode_reduced
from rnfl_ray.steps.chain import Steps
from rnfl_ray.steps.predictor import Predictor
from tests.photos import write_cohort
from tests.s3 import s3_server
from tests.scans import command

TIMES_STOCK = {"boundary-net": 20, "rnfl-net": 3, "disc-net": 4}
# Just enough for a mask that can be measured.
_MASKS = {"epochs": 3, "batch_size": 4, "schedule": "one_cycle", "learning_rate": 0.002}
TRAINING = {
    "boundary-net": {"epochs": 1, "simulated_scans": 0},
    "rnfl-net": _MASKS | {"training_columns": 32},
    "unet-edt": _MASKS | {"training_columns": 64, "epochs": 8},
    "disc-net": {"epochs": 1},
    "regional-cnn": {"epochs": 1},
    "hybrid-svm": {"view": "disc", "pretrained": False, "views": 1},
    "texture": {},
}
METHODS = list(TRAINING)
PARTS = ["small", "large", "sources", "http", "other"]
CORES = len(os.sched_getaffinity(0))
DISTINCT = 16

Figures = dict[str, float]


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def each_ms(work: Callable[[bytes], object], files: list[Path]) -> float:
    """The median, after one call to warm up."""
    contents = [file.read_bytes() for file in files[:DISTINCT]]
    work(contents[0])
    return 1000 * float(np.median([seconds(partial(work, data)) for data in contents]))


def floors(model: str, files: list[Path]) -> Figures:
    steps, options = Steps([load_model(model)]), Stated.parse(**OPTIONS)
    predictor = Predictor(steps.models.values())
    side = 500 if files[0].suffix.lower() in (".jpg", ".jpeg") else None

    def networks_ms() -> float:
        contents = (file.read_bytes() for file in files[:DISTINCT])
        inputs = [one.inputs for data in contents for one in steps.prepare(data, Stated(), options)]
        return 1000 * seconds(lambda: predictor.predict(inputs)) / len(inputs)

    return {
        "floor: decoding, ms": each_ms(lambda data: decode_reduced(data, side), files),
        "floor: networks, ms": min(networks_ms() for _ in range(4)),
    }


def in_process(model: str, files: list[Path]) -> Figures:
    """The two floors, on one core in a process set up as Ray's workers are, and `Scorer.score`."""
    with patch.dict(os.environ, LEAN_PROCESS), get_context("spawn").Pool(1) as pool:
        figures = pool.apply(floors, (model, files))
    scorer = rnfl_ray.Scorer(model)
    return figures | {"Python, ms": each_ms(lambda data: scorer.score(data, **OPTIONS), files)}


def over_http(model: str, files: list[Path]) -> Figures:
    with rnfl_ray.serve([model], port=0) as server, requests.Session() as client:

        def post(data: bytes) -> None:
            answer = client.post(f"{server.url}/v1/score", OPTIONS, files={"file": data})
            assert answer.ok or answer.json()["reason"] == "unclear_layers", answer.text

        return {"HTTP, ms": each_ms(post, files)}


def from_other_sources(
    model: str, files: list[Path], count: int, small: Timed, work: Path
) -> Figures:
    with tempfile.TemporaryDirectory(dir=work) as temporary:
        folder = Path(temporary)
        cohort = distinct_cohort(files, folder / "cohort", count)
        with zipfile.ZipFile(folder / "cohort.zip", "w") as archive:
            for file in cohort.iterdir():
                archive.write(file, file.name)
        os.sync()
        runs = {"zip": timed_score(folder / "cohort.zip", folder / "zip", "--model", model)}
        if shutil.which("weed"):
            with s3_server(lambda port: seaweedfs(folder / "server", port)):
                bucket = s3fs.S3FileSystem(skip_instance_cache=True)
                bucket.put(str(cohort), "bucket/cohort", recursive=True, batch_size=8)
                os.sync()
                runs["S3"] = timed_score("s3://bucket/cohort", folder / "S3", "--model", model)
        else:
            print("S3 is left out: SeaweedFS's `weed` is not on the path.")
    return {f"steady from {kind}, a second": run.steady_rate(small) for kind, run in runs.items()}


def one_method(model: str, files: list[Path], asked: argparse.Namespace, work: Path) -> Figures:
    figures = in_process(model, files)
    score = partial(score_copies, files, work=work)

    def images_for(duration_s: float) -> int:
        return round(duration_s * CORES * 1000 / figures["Python, ms"])

    for count in (1, 100) if "small" in asked.parts else ():
        figures[f"command on {count}, s"] = score(count, model=model).seconds
    if {"large", "sources"} & set(asked.parts):
        # Enough to start every actor that the large run has.
        small = score(100 * CORES - 99, model=model, on_ray=True)
    if "large" in asked.parts:
        duration_s = asked.seconds if model in shipped_names() else asked.seconds / 3
        large = score(min(small.images + images_for(duration_s), asked.most), model=model)
        figures |= {"large run, images": large.images, "large run, s": large.seconds}
        figures["steady, a second"] = large.steady_rate(small)
    if "sources" in asked.parts:
        count = min(small.images + images_for(asked.seconds / 5), asked.most)
        figures |= from_other_sources(model, files, count, small, work)
    if "http" in asked.parts:
        figures |= over_http(model, files)
    return figures


def run(*arguments: object) -> float:
    return seconds(lambda: subprocess.run(command(*arguments), check=True, capture_output=True))


def train(method: str, manifest: Path | str) -> float:
    start = "--from" if method in shipped_names() else "--method"
    settings = [f"--set={name}={value}" for name, value in TRAINING[method].items()]
    return run("train", manifest, start, method, f"--name=timed-{method}", "--one-fold", *settings)


def other_commands(manifest: Path, out: Path) -> Figures:
    run("score", manifest, "-o", out)
    return {
        "--help": min(run("--help") for _ in range(3)),
        "evaluate": run("evaluate", out),
        "report": run("report", out),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--most", type=int, default=10_000, help="images in the large run")
    parser.add_argument("--seconds", type=int, default=100, help="slow methods get fewer images")
    parser.add_argument("--photos", type=Path, help="a folder of real JPEGs, such as HRF's")
    asked = parser.parse_args()
    table, targets = {}, []

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        os.environ["RNFL_HOME"] = str(work / "home")
        scans, photos = simulated_scans(work, 100), large_photos(work / "photos", asked.photos)
        inputs = {
            Modality.OCT: (
                scans,
                stock_recipe.on_all_cores(stock_recipe.scans_per_second, scans[:25]),
            ),
            Modality.FUNDUS: (
                photos,
                stock_recipe.on_all_cores(stock_recipe.photos_per_second, photos),
            ),
        }
        (work / "labelled").mkdir()
        manifests = {
            Modality.OCT: work / "manifest.csv",
            Modality.FUNDUS: write_cohort(work / "labelled", 20),
        }
        cv2.setNumThreads(1)
        threadpool_limits(1)

        for name in asked.methods:
            modality, model, figures = method_types()[name].modality, name, {}
            if name not in shipped_names() or "other" in asked.parts:
                figures["short training, s"] = train(name, manifests[modality])
            if name not in shipped_names():
                model = str(work / name)
                resolve_model(f"models:/timed-{name}/1").save(model)
            files, stock = inputs[modality]
            figures |= one_method(model, files, asked, work)
            table[name] = figures
            figures["stock recipe, a second"] = stock
            if "large" in asked.parts:
                figures["times stock"] = figures["steady, a second"] / stock
                if name in TIMES_STOCK:
                    targets.append((name, figures["times stock"], "at least", TIMES_STOCK[name]))
            if "small" in asked.parts and model == name:
                targets.append((f"{name}, one file, s", figures["command on 1, s"], "at most", 5))
            print(pd.Series(figures, name=name).round(1), end="\n\n", flush=True)

        print(pd.DataFrame(table).round(1).to_string())
        if "other" in asked.parts:
            others = other_commands(manifests[Modality.OCT], work / "scored")
            print(pd.Series(others, name="seconds").round(2))
            targets.append(("--help, s", others["--help"], "at most", 0.5))
    report(targets)


if __name__ == "__main__":
    main()
