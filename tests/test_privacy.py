"""Watch every address that a whole run, with all its processes, connects or binds to."""

import ipaddress
import os
import re
import shutil
import subprocess

import pytest

from tests.photos import left_eye
from tests.scans import command, encode

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")

ADDRESS = re.compile(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"')


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def trace(arguments, log):
    # MLflow keeps its telemetry quiet under CI and pytest, which would prove nothing.
    hidden = ("CI", "PYTEST", "GITHUB", "RAY_", "MLFLOW_", "GLOO_", "ORT_", "XDG_")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(hidden)}
    environment["HOME"] = str(log.parent)
    calls = "trace=connect,bind,listen,sendto,sendmsg,sendmmsg"
    strace = ["strace", "-f", "--seccomp-bpf", "-qq", "-yy", "-s0", "-e", calls, "-o", log]
    run = subprocess.run(
        [*strace, *command(*arguments)], env=environment, capture_output=True, timeout=600
    )
    assert run.returncode == 0, run.stderr
    return log.read_text(errors="replace").splitlines()


@pytest.mark.parametrize("job", ["score", "train"])
def test_nothing_is_contacted_and_only_loopback_listens(job, cohort, tmp_path):
    # A photo makes the decoder's process run ONNX Runtime too.
    (photo := tmp_path / "photo.jpg").write_bytes(encode(left_eye(), "JPEG"))
    options = {
        "score": [photo, "-o", tmp_path / "out", "--address", "local"],
        "train": [
            *("--from", "boundary-net", "--name", "watched", "--one-fold", "--workers", 2),
            *("--epochs", 1, "--set", "simulated_scans=0"),
        ],
    }
    calls = trace([job, cohort, *options[job]], tmp_path / "calls")

    # With its telemetry on, ONNX Runtime stores a device id at once, and sends only later.
    assert not list(tmp_path.rglob(".onnxruntime"))

    sent = [m for c in calls if " bind(" not in c and (m := ADDRESS.search(c))]
    assert len(sent) > 10
    assert {m.groups() for m in sent if not is_loopback(m[2]) or m[1] == "53"} == set()

    listening = re.findall(r"listen\(\d+<TCP(?:v6)?:\[\[?(.*?)\]?:\d+\]>", "\n".join(calls))
    assert len(listening) == sum(" listen(" in c and "<TCP" in c for c in calls) > 3
    assert {address for address in listening if not is_loopback(address)} == set()
