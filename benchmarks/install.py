"""The size of the base install in a new environment."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.earlier import CHECKOUT
from benchmarks.targets import report


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        empty = size_gb(Path(folder))
        subprocess.run([f"{folder}/bin/pip", "install", "--quiet", CHECKOUT], check=True)
        report([("the base install, GB", size_gb(Path(folder)) - empty, "at most", 1.5)])


def size_gb(folder: Path) -> float:
    return sum(file.lstat().st_size for file in folder.rglob("*") if file.is_file()) / 1e9


if __name__ == "__main__":
    main()
