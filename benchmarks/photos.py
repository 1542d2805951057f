"""The shipped photo models on real photos, and the speed of the texture features."""

import argparse
import io
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageOps
from skimage.feature import graycomatrix, graycoprops

import rnfl_ray
from benchmarks.targets import report
from rnfl_ray.fundus.cooccurrence import PAPERS_CHOICE, texture_features
from rnfl_ray.stats.screening_figures import screening_figures


def scored(manifest: Path, change=None) -> pd.DataFrame:
    """With `eye` withheld."""
    labels, rows = pd.read_csv(manifest).rename(columns={"eye": "true_eye"}), []
    for path in labels.path:
        data = (manifest.parent / path).read_bytes()
        if change:
            change(Image.open(io.BytesIO(data))).save(file := io.BytesIO(), "JPEG", quality=95)
            data = file.getvalue()
        rows.append(rnfl_ray.score_image(data).row)
    table = pd.DataFrame(rows).drop(columns="path").join(labels)
    return table.assign(subject=table.get("subject", table.path))


def texture_speedup() -> float:
    patches = np.random.default_rng(0).integers(256, size=(108, 16, 16), dtype=np.uint8)
    products = np.outer(np.arange(256), np.arange(256))

    def by_matrix() -> None:
        for patch in patches:
            matrix = graycomatrix(patch, [1], [0, np.pi / 2], symmetric=True, normed=True)
            (matrix[..., 0, 0] * products).sum()
            graycoprops(matrix[..., 1:], "correlation")

    theirs, ours = (
        min(timeit.repeat(way, number=1))
        for way in (by_matrix, lambda: texture_features(patches, PAPERS_CHOICE))
    )
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds grape, drishti and hrf")
    data = parser.parse_args().data
    sets = {name: scored(data / name / "manifest.csv") for name in ("grape", "drishti", "hrf")}
    targets = [(f"{n}: ok", (t.status == "ok").mean(), "at least", 0.9) for n, t in sets.items()]

    whole, drishti = sets["grape"], sets["drishti"]
    distance = np.hypot(drishti.disc_x - drishti.true_disc_x, drishti.disc_y - drishti.true_disc_y)
    targets.append(
        ("drishti: disc", (distance < 0.05 * drishti.image_rows).mean(), "at least", 0.98)
    )
    size_error = (drishti.disc_diameter_px / drishti.true_disc_diameter_px - 1).abs()
    print(f"drishti: the diameter is off by {size_error.median():.1%} at the median")

    crops = scored(data / "grape/crops.csv").set_index("path")
    copies = {
        "crop": crops.loc[whole.path.str.replace("photos/", "crops/")].reset_index(),
        "mirror image": scored(data / "grape/manifest.csv", ImageOps.mirror),
        "half-size copy": scored(data / "grape/manifest.csv", lambda image: image.reduce(2)),
    }
    for name, copy in copies.items():
        difference = (copy.rnfl_global_um - whole.rnfl_global_um).abs().mean()
        targets.append((f"a whole photo against its {name}, µm", difference, "at most", 3))

    for name in ("drishti", "hrf"):
        figures, table = screening_figures(sets[name]), sets[name]
        auc, flag = figures["roc"]["glaucoma_score"]["auc"], figures["rules"]["glaucoma_flag"]
        healthy = table.rnfl_global_um[table.true_glaucoma == 0].mean()
        print(name, "AUC", auc, "flag", flag["sensitivity"], flag["specificity"])
        targets.append((f"{name}: healthy eyes, µm", healthy, "at least", 90))
        if name == "drishti":
            targets.append(("drishti: AUC", auc["value"], "at least", 0.9))
            for rate in ("sensitivity", "specificity"):
                targets.append((f"drishti: {rate}", flag[rate]["value"], "at least", 0.75))
    report([*targets, ("texture: times scikit-image", texture_speedup(), "at least", 50)])


if __name__ == "__main__":
    main()
