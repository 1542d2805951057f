"""`kill -9` at random moments, on disk and on S3: a rerun must give the undisturbed table.

The runs share one local cluster, since starting Ray for each would take most of the time.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import suppress
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import psutil
import s3fs

from benchmarks.runs import distinct_cohort, score_command, simulated_scans
from benchmarks.targets import report
from tests import faults
from tests.cluster import LocalCluster, local_cluster
from tests.s3 import s3_server

SCANS = 400
VICTIMS = ("driver", "writer", "network", "driver", "reader", "driver", "writer", "decoder")


class Trials:
    def __init__(
        self, cluster: LocalCluster, node: psutil.Process, inputs: Path | str, folder: str
    ):
        self._cluster, self._node, self._inputs = cluster, node, inputs
        self._outs = (f"{folder}/out-{number}" for number in count())
        self._undisturbed = next(self._outs)
        assert self._start(self._undisturbed).wait() == 0
        self._parts = faults.parts_in(self._undisturbed)

    def passes(self, victim: str, rng: np.random.Generator) -> bool:
        out = next(self._outs)
        run = self._start(out)
        root = run if victim == "driver" else self._node
        # The early stages end first, and the driver goes on to write the tables.
        last = {"driver": self._parts + 2, "writer": self._parts - 1}.get(victim, 2)
        parts = min(rng.integers(last), self._parts)
        faults.wait_until(lambda: faults.parts_in(out) >= parts)
        time.sleep(rng.uniform(0, 0.2 if parts else 4))
        while not self._killed(victim, root):
            if run.poll() is not None:  # The victim's work was already done.
                return self.passes(victim, rng)
            time.sleep(0.01)

        parts, status = faults.parts_in(out), run.wait()
        rerun = self._start(out).wait()
        workers = [p for name in faults.VICTIMS for p in faults.processes_of(name, self._node)]
        try:
            assert (rerun, faults.survivors(workers)) == (0, [])
            assert status == 0 or victim == "driver", "a run must outlive any of its workers"
            faults.assert_same_tables(out, self._undisturbed)
        except AssertionError as error:
            print(f"{out}: {victim} killed after {parts} parts: FAILED {error}", flush=True)
            return False
        print(f"{out}: {victim} killed after {parts} parts: the same table", flush=True)
        return True

    def _killed(self, victim: str, root: psutil.Process) -> bool:
        with suppress(psutil.NoSuchProcess, IndexError):
            faults.processes_of(victim, root)[0].kill()
            return True
        return False

    def _start(self, out: str) -> psutil.Popen:
        return psutil.Popen(
            [*score_command(self._inputs, out), "--address", self._cluster.address],
            env=self._cluster.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20, help="on each kind of storage")
    parser.add_argument("--storage", nargs="+", choices=["disk", "s3"], default=["disk", "s3"])
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rng, failed = np.random.default_rng(arguments.seed), {}
    with tempfile.TemporaryDirectory() as work, s3_server(), local_cluster() as cluster:
        node = psutil.Process(cluster.add_node(num_cpus=2))
        cohort = distinct_cohort(simulated_scans(Path(work), 24), Path(work, "cohort"), SCANS)
        s3fs.S3FileSystem().put(str(cohort), "bucket/cohort", recursive=True)
        places = {"disk": (cohort, work), "s3": ("s3://bucket/cohort", "s3://bucket")}
        for storage in arguments.storage:
            trials = Trials(cluster, node, *places[storage])
            victims = islice(cycle(VICTIMS), arguments.trials)
            failed[storage] = sum(not trials.passes(victim, rng) for victim in victims)
    report([(f"failed trials on {storage}", n, "at most", 0) for storage, n in failed.items()])


if __name__ == "__main__":
    main()
