import json
import os
import subprocess

from tests.photos import left_eye
from tests.scans import as_vol, command, encode, rnfl


def test_scoring_a_few_images_imports_nothing_heavy(healthy, tmp_path):
    (tmp_path / "scan.vol").write_bytes(as_vol(healthy))
    (tmp_path / "photo.jpg").write_bytes(encode(left_eye(), "JPEG"))
    arguments = command("score", tmp_path, "-o", tmp_path / "out")
    # The decoder's process inherits the variable, and so lists its imports too.
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    run = subprocess.run(arguments, capture_output=True, text=True, env=environment, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "2 scored" in run.stdout
    assert "onnxruntime" in imported
    assert not imported & {"torch", "ray", "mlflow", "scipy", "matplotlib"}


def test_demo_is_quiet_and_its_results_evaluate(tmp_path):
    demo = rnfl("demo", "-o", tmp_path)
    assert demo.returncode == 0, demo.stderr
    assert f"48 scored, 0 already done. Results: {tmp_path}/results.parquet" in demo.stdout
    assert [line.split()[0] for line in demo.stderr.splitlines()] == ["Simulating", "Scoring"]
    assert (tmp_path / "ray.log").stat().st_size > 0

    figures = json.loads(rnfl("evaluate", tmp_path, "--json").stdout)["models"]["boundary-net"]
    assert figures["columns"]["rnfl_global_um"]["all"]["mae"]["value"] < 2
    assert "oedema" in rnfl("evaluate", tmp_path).stdout


def test_a_mistake_gives_one_line_and_status_2(tmp_path):
    failed = rnfl("score", tmp_path / "[bold]absent", "-o", tmp_path / "out")
    assert failed.returncode == 2
    assert failed.stderr == f"Error: There are no files to score in {tmp_path}/[bold]absent.\n"
