"""A first run that needs no data."""

from rnfl_ray.core.progress import Progress, no_progress
from rnfl_ray.engine.scoring.score import Summary, score
from rnfl_ray.oct.simulator.cohort import simulate
from rnfl_ray.sources.files import Location

_SCANS = 48


def demo(out: Location = "rnfl-demo", *, progress: Progress = no_progress) -> Summary:
    """Simulate a small cohort in `out/cohort` and score it into `out`."""
    manifest = simulate(f"{out}/cohort", _SCANS, progress=progress)
    # So few scans would be scored without Ray, and the demo is to show that Ray works here.
    return score(manifest, out, address="local", progress=progress)
