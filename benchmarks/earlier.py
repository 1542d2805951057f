"""Release 0.2.0, unpacked from git so that a benchmark can time it in the same run."""

import shutil
import subprocess
import sys
from pathlib import Path

EARLIER_COMMIT = "35cdfdc"
CHECKOUT = Path(__file__).parents[1]


def unpack_earlier(folder: Path) -> Path:
    """In the folder that this returns, `python -m` and `python -c` import that release."""
    archive = folder.with_suffix(".tar")
    subprocess.run(["git", "archive", "-o", archive, EARLIER_COMMIT], check=True, cwd=CHECKOUT)
    shutil.unpack_archive(archive, folder, filter="data")
    for source in (folder, CHECKOUT):  # Neither may be timed while Python compiles it.
        subprocess.run([sys.executable, "-m", "compileall", "-q", source / "rnfl_ray"], check=True)
    return folder
