"""Kill parts of a running `rnfl score`, and compare what is left with an undisturbed run."""

import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil

from rnfl_ray.sources.files import names_in

# What each victim's command line holds.
VICTIMS = {
    "driver": "rnfl_ray score",
    "decoder": "rnfl_ray.engine.isolation",
    "reader": "MapBatches(Prepare)",
    "network": "MapBatches(Predict)",
    "writer": "ray::Write",
}


REPLICAS = {"preparing replica": "rnfl:Prepare", "predicting replica": "rnfl:Predict"}


def family(process):
    with suppress(psutil.Error):
        return [process, *process.children(recursive=True)]
    return []


def processes_of(victim, root):
    found = []
    for process in family(root):
        with suppress(psutil.Error):
            found += [process] * ((VICTIMS | REPLICAS)[victim] in " ".join(process.cmdline()))
    return found


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def kill(victim, root):
    """Ray rewrites a worker's command line with each call, so one look can miss it."""
    found = []
    wait_until(lambda: found.extend(processes_of(victim, root)) or found, 120)
    for process in found:
        with suppress(psutil.NoSuchProcess):
            process.kill()


def parts_in(out):
    return sum(name.startswith("part-") for name in names_in(f"{out}/parts"))


def end_agents(processes):
    """After `kill -9` of the driver, Ray's two idle agents take a minute to give up."""
    for process in processes:
        with suppress(psutil.Error):
            if "".join(process.cmdline()).endswith("Agent"):
                process.kill()


def survivors(processes, seconds=30):
    """Those that do not end by themselves. They are killed."""

    def is_alive(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    with suppress(AssertionError):
        wait_until(lambda: not any(map(is_alive, processes)), seconds)
    left = {process: process.cmdline() for process in processes if is_alive(process)}
    for process in left:
        process.kill()
    return list(left.values())


def assert_same_tables(out, undisturbed):
    """Images are batched differently from run to run, which can move the last digits."""
    ours, theirs = (pd.read_parquet(f"{folder}/results.parquet") for folder in (out, undisturbed))
    pd.testing.assert_frame_equal(ours, theirs, atol=0.01)
    ours, theirs = (
        pd.read_parquet(f"{folder}/profiles.parquet").sort_values(["id", "model"])
        for folder in (out, undisturbed)
    )
    assert list(ours.id) == list(theirs.id)
    np.testing.assert_allclose(np.stack(ours.rnfl_row), np.stack(theirs.rnfl_row), atol=0.01)
