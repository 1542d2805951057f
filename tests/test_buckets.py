import functools
import http.server
import io
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import s3fs
from typer.testing import CliRunner

import rnfl_ray
from rnfl_ray.cli.commands import app
from rnfl_ray.methods.model import SHIPPED
from rnfl_ray.sources import requests
from rnfl_ray.sources.files import beside, write_bytes
from rnfl_ray.sources.inputs import list_inputs
from rnfl_ray.sources.listing import Lister
from tests.outputs import score, table, write
from tests.runs import folder_of, without_ray  # noqa: F401
from tests.s3 import refusal, s3_server
from tests.scans import as_vol
from tests.test_archives import FILES, contents, pack

pytestmark = pytest.mark.usefixtures("without_ray")


@pytest.fixture(scope="module")
def server():
    with s3_server() as link:
        yield link


@pytest.fixture
def link(server):
    server.refused.clear()
    return server


def test_a_bucket_gives_the_disks_table_and_failed_reads_are_tried_again(link, tmp_path):
    scans = folder_of(tmp_path / "scans", a=1, b=2)
    pack(scans / "more.tar.gz", [("c.vol", (scans / "a.vol").read_bytes())])
    (scans / "empty.png").touch()
    s3fs.S3FileSystem().put(str(scans), "bucket/scans", recursive=True)
    command = ["score", "s3://bucket/scans/", "-o", "s3://bucket/scans/out"]

    link.refused[b"GET /bucket/scans/b.vol"] = refusal(403, "AccessDenied")
    failed = CliRunner().invoke(app, command)
    assert (failed.exit_code, "Storage failed for 1 " in failed.stderr) == (3, True)
    link.refused.clear()
    mended = CliRunner().invoke(app, command)
    assert (mended.exit_code, "1 scored, 3 already done" in mended.stdout) == (0, True)
    assert CliRunner().invoke(app, [*command, "--max-error-share", "0.2"]).exit_code == 3

    remote = pd.read_parquet("s3://bucket/scans/out/results.parquet")
    local = rnfl_ray.score(scans, tmp_path / "out").results
    assert list(remote.path) == [f"s3://bucket/scans/{name}" for name in local.id]
    same = local.columns.drop(["path", "result_key"])
    pd.testing.assert_frame_equal(remote[same], local[same], atol=0.01)


def test_a_long_manifest_is_checked_by_listing_and_sees_what_a_folder_does(link):
    s3fs.S3FileSystem().pipe({f"bucket/many/{n}.png": str(n).encode() for n in range(60)})
    listed = "\n".join(f"../many/{n}.png" for n in range(61))
    write_bytes("s3://bucket/lists/m.csv", f"path\n{listed}".encode())
    link.requests.clear()
    *by_manifest, absent = list_inputs(["s3://bucket/lists/m.csv"], Lister())
    assert len(link.requests) < 10
    for location in ("s3://bucket/many", "s3://bucket/m*/*.png"):
        assert {i.file for i in by_manifest} == {i.file for i in list_inputs([location], Lister())}
    assert absent.file.size is None


def test_several_models_read_a_file_once(link, healthy, tmp_path):
    write_bytes("s3://bucket/once/a.vol", as_vol(healthy))
    models = ["boundary-net", shutil.copytree(SHIPPED / "boundary-net", tmp_path / "copy")]
    link.requests.clear()
    results = rnfl_ray.score("s3://bucket/once", tmp_path / "out", models=models).results
    assert results.rnfl_global_um.count() == 2
    assert sum(b"/once/a.vol" in request for request in link.requests) == 1


def test_a_zip_is_fetched_once(link, rng):
    files, archive = {f"{n:02}.png": rng.bytes(100_000) for n in range(30)}, io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name, data in files.items():
            packed.writestr(name, data)
    write_bytes("s3://bucket/scans.zip", archive.getvalue())
    link.bytes_fetched = 0
    assert contents("s3://bucket/scans.zip") == files
    assert 1 < link.bytes_fetched / len(archive.getvalue()) < 1.2


def test_jobs_that_end_together_on_a_bucket_lose_no_rows(link, tmp_path):
    out = "s3://bucket/shared"
    folders = [write(tmp_path / name, **{name: f"oct {name}"}) for name in "abc"]
    with ThreadPoolExecutor(3) as jobs:
        list(jobs.map(lambda folder: score(out, folder), folders))
    assert sorted(table(out, "id")) == [("a",), ("b",), ("c",)]
    rnfl_ray.forget(out, id="b")
    assert sorted(table(out, "id")) == [("a",), ("c",)]


def test_wrong_credentials_are_named_before_any_work(link, cohort, tmp_path):
    link.refused[b"/bucket"] = refusal(403, "InvalidAccessKeyId")
    with pytest.raises(rnfl_ray.UsageError, match=r"Cannot list s3://bucket/a .*credentials"):
        rnfl_ray.score("s3://bucket/a", "s3://bucket/b")
    with pytest.raises(rnfl_ray.UsageError, match=r"Cannot write to s3://bucket/b .*credentials"):
        rnfl_ray.score(cohort, "s3://bucket/b")
    (tmp_path / "m.csv").write_text("path\ns3://bucket/a.png\ns3://bucket/b.png\n")
    with pytest.raises(rnfl_ray.UsageError, match="Check the path and the credentials"):
        rnfl_ray.score(tmp_path / "m.csv", tmp_path / "out")
    with pytest.raises(rnfl_ray.UsageError, match=r"^A bucket's URL cannot hold credentials"):
        rnfl_ray.score("s3://KEY:se/cret@bucket/a", "s3://bucket/b")


def test_passing_errors_are_retried_and_lasting_ones_are_not(monkeypatch):
    monkeypatch.setattr(requests, "_WAITS_S", (0, 0))

    def failing(errors):
        if errors:
            raise errors.pop(0)
        return "answer"

    assert requests.retried(failing, [TimeoutError(), RuntimeError()]) == "answer"
    with pytest.raises(PermissionError):
        requests.retried(failing, [PermissionError()])
    with pytest.raises(OSError, match=r"^ftp://host/a$"):
        requests.retried(failing, [RuntimeError("ftp://me:hunter2@host/a")] * 3)


def test_a_password_or_signature_reaches_no_output(tmp_path):
    scans, out = folder_of(tmp_path / "scans", a=1), tmp_path / "out"
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=scans)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as web:
        threading.Thread(target=web.serve_forever).start()
        host = f"127.0.0.1:{web.server_port}"
        (tmp_path / "m.csv").write_text(f"path\nhttp://{host}/absent.vol?sig=hunter2\n")
        try:
            inputs = [f"http://me:hunter2@{host}/a.vol?sig=hunter2", tmp_path / "m.csv"]
            results = rnfl_ray.score(inputs, out).results
        finally:
            web.shutdown()
    assert list(results.path) == [f"http://{host}/a.vol", f"http://{host}/absent.vol"]
    assert list(results.reason.fillna("ok")) == ["ok", "missing_file"]
    assert not any(b"hunter2" in file.read_bytes() for file in out.rglob("*.*"))


def test_chained_urls_keep_their_chain(tmp_path):
    archive = pack(tmp_path / "a.zip", FILES)
    assert contents(f"zip://::{archive}") == dict(FILES)
    assert contents(f"zip://day*/*.png::file://{archive}") == dict(FILES)
    assert list_inputs([f"zip://day 1::{archive}"])[0].path == f"zip://day 1/é1.png::{archive}"
    assert beside("zip://a/m.csv::s3://b/c.zip", "../x.png") == "zip://x.png::s3://b/c.zip"
