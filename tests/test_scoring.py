import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rnfl_ray
from rnfl_ray.core.schema import RESULT_COLUMNS
from rnfl_ray.methods.model import SHIPPED
from tests.runs import folder_of, without_ray  # noqa: F401
from tests.scans import PATIENT, as_vol, encode, row_of, simulated_scan

pytestmark = pytest.mark.usefixtures("without_ray")


def test_batch_rows_equal_in_process_rows(cohort, tmp_path, shared_ray):
    summary = rnfl_ray.score(cohort, tmp_path, address="local")
    results, manifest = pd.read_parquet(tmp_path / "results.parquet"), pd.read_csv(cohort)
    profiles = pd.read_parquet(tmp_path / "profiles.parquet").set_index("id")
    assert list(results.id) == list(manifest.path)
    assert list(results.true_rnfl_global_um) == list(manifest.true_rnfl_global_um)
    assert sum(summary.counts.values()) == summary.scored == len(profiles) == 24

    numbers = [column.name for column in RESULT_COLUMNS if column.name.endswith("_um")]
    for _, row in results.iterrows():
        alone = rnfl_ray.score_image(row.path, device="spectralis")
        expected = np.array([alone.row[name] for name in numbers], float)
        assert row[numbers].to_numpy(float) == pytest.approx(expected, abs=0.01, nan_ok=True)
        assert (row.status, row.checksum) == (alone.row["status"], alone.row["checksum"])
        assert profiles.rnfl_row[row.id] == pytest.approx(alone.profile["rnfl_row"], abs=0.01)
    assert pd.read_csv(tmp_path / "results.csv").shape == results.shape
    assert json.loads((tmp_path / "run.json").read_text())["scored"] == 24


def test_every_input_gets_one_row_and_no_patient_detail_leaks(healthy, tmp_path):
    scans = folder_of(tmp_path / "scans", good=3)
    (scans / "empty.png").touch()
    os.mkfifo(scans / "pipe")
    (scans / "notes.txt").write_text("not an image")
    (scans / "blank.png").write_bytes(encode(np.zeros((496, 768), np.uint8)))
    (scans / "=cmd.png").write_bytes(encode(healthy.pixels))
    Path(os.fsdecode(bytes(scans) + b"/\xe5.vol")).write_bytes(as_vol(healthy))
    (tmp_path / "m.csv").write_text("path,modality,eye\nabsent.png,,L\nphoto.jpg,fundus,\n")
    (tmp_path / "photo.jpg").write_bytes(encode(healthy.pixels, "JPEG"))

    out = scans  # The results lie among the scans, and are not scored in turn.
    rnfl_ray.score([scans, tmp_path / "m.csv"], out)
    results = rnfl_ray.score([scans, tmp_path / "m.csv"], out).results.set_index("id")
    assert results.reason.fillna("ok").to_dict() == {
        "good.vol": "ok",
        "\\udce5.vol": "ok",
        "=cmd.png": "no_scale",
        "blank.png": "no_retina",
        "photo.jpg": "no_disc",
        "empty.png": "empty_file",
        "notes.txt": "unsupported_format",
        "pipe": "unsupported_format",
        "absent.png": "missing_file",
    }
    assert results.eye["absent.png"] == "OS"
    assert results.model["photo.jpg"] == "disc-net"
    assert pd.isna(results.model["notes.txt"])
    assert "'=cmd.png" in set(pd.read_csv(out / "results.csv").id)
    written = [file for file in out.rglob("*.*") if file.suffix != ".vol"]
    assert not any(PATIENT in file.read_bytes() for file in written)


def test_rerun_does_only_what_is_missing_or_changed(tmp_path):
    scans, out = folder_of(tmp_path / "scans", a=1, b=2), tmp_path / "out"
    first = rnfl_ray.score(scans, out).results
    parts = {part: part.read_bytes() for part in out.glob("parts/*.parquet")}

    (out / "results.parquet").unlink()
    (out / "parts/.part-1.parquet.1.partial").write_bytes(b"left by a killed writer")
    again = rnfl_ray.score(scans, out)
    assert (again.scored, again.reused) == (0, 2)
    pd.testing.assert_frame_equal(again.results, first)

    # The same size and the same time, as after `cp -p`.
    before = (scans / "b.vol").stat()
    (scans / "b.vol").write_bytes(as_vol(simulated_scan(4)))
    os.utime(scans / "b.vol", ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = rnfl_ray.score(scans, out)
    assert (changed.scored, list(changed.results.id)) == (1, ["a.vol", "b.vol"])
    expected = row_of(scans / "b.vol")["rnfl_global_um"]
    assert changed.results.rnfl_global_um[1] == pytest.approx(expected, abs=0.01)
    assert all(part.read_bytes() == content for part, content in parts.items())


def test_new_labels_need_no_rescoring_and_new_options_do(healthy, tmp_path):
    (tmp_path / "a.png").write_bytes(encode(healthy.pixels))
    manifest, out = tmp_path / "m.csv", tmp_path / "out"
    manifest.write_text("path\na.png\n")
    rnfl_ray.score(manifest, out)
    manifest.write_text("path,id,visits\na.png,007,61\n")
    relabelled = rnfl_ray.score(manifest, out)
    assert relabelled.scored == 0
    assert relabelled.results[["id", "visits", "reason"]].values.tolist() == [
        ["007", 61, "no_scale"]
    ]
    assert list(pd.read_parquet(out / "profiles.parquet").id) == ["007"]
    assert list(rnfl_ray.score(manifest, out, device="spectralis").results.status) == ["ok"]


def test_other_folders_and_models_add_rows_and_a_moved_folder_does_not(tmp_path):
    monday, tuesday = folder_of(tmp_path / "monday", a=1), folder_of(tmp_path / "tuesday", a=2)
    out = tmp_path / "out"
    rnfl_ray.score(monday, out)
    assert list(rnfl_ray.score(tuesday, out).results.id) == ["a.vol", str(tuesday / "a.vol")]

    copy = shutil.copytree(SHIPPED / "boundary-net", tmp_path / "copy")
    moved = monday.rename(tmp_path / "archive")
    results = rnfl_ray.score(moved, out, models=["boundary-net", copy]).results
    assert len(results) == len(results.drop_duplicates(["id", "model"])) == 3
    assert set(results.path) == {str(moved / "a.vol"), str(tuesday / "a.vol")}
    assert len(pd.read_parquet(out / "profiles.parquet")) == 3


def test_a_data_frame_is_a_manifest_and_model_names_the_models(tmp_path):
    scans = folder_of(tmp_path / "scans", a=1)
    listed = pd.DataFrame({"path": [scans / "a.vol"], "id": ["P1"], "subject": ["S1"]})
    results = rnfl_ray.score(listed, tmp_path / "out", model="boundary-net").results
    assert results[["id", "subject", "usable"]].values.tolist() == [["P1", "S1", True]]


def test_urls_work_as_paths_do(cohort, tmp_path):
    scan = next((cohort.parent / "scans").iterdir())
    results = rnfl_ray.score(scan.as_uri(), tmp_path.as_uri(), device="spectralis").results
    assert list(results.path) == [str(scan)]


@pytest.mark.parametrize("name", ["results.parquet", "results.csv"])
def test_somebody_elses_table_is_left_alone(cohort, tmp_path, name):
    pd.DataFrame({"mine": [1]}).to_parquet(tmp_path / name)
    with pytest.raises(rnfl_ray.UsageError, match="another program"):
        rnfl_ray.score(cohort, tmp_path)
    assert list(pd.read_parquet(tmp_path / name).mine) == [1]
