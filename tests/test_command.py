import json
import subprocess
import sys

from tests.scans import rnfl


def test_help_and_preprocessing_import_neither_torch_nor_ray():
    code = (
        "import sys, rnfl_ray.cli.commands, rnfl_ray.engine.scoring.score as scoring;"
        "scoring.Prepare(scoring.resolve_models(()), None).close();"
        "sys.exit(', '.join({'torch', 'ray', 'mlflow'} & set(sys.modules)) or None)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).stderr == b""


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
