import itertools
import logging
import socket
import traceback

import pandas as pd
import pytest
from typer.testing import CliRunner

from rnfl_ray import UsageError
from rnfl_ray.cli.commands import app
from rnfl_ray.core.errors import Finding, Reason
from rnfl_ray.readers.labels import read_label
from rnfl_ray.sources import requests
from rnfl_ray.sources.inputs import iter_inputs, list_inputs
from rnfl_ray.sources.listing import Lister, read_many
from rnfl_ray.sources.names import shown
from rnfl_ray.sources.presence import existing
from tests.scans import as_vol
from tests.test_archives import FILES, contents, pack
from tests.web import web_server

ABILITIES = [
    set(c) for n in range(4) for c in itertools.combinations(["head", "ranges", "length"], n)
]


@pytest.fixture
def web(monkeypatch):
    monkeypatch.setattr(requests, "_WAITS_S", (0, 0, 0))
    with web_server() as server:
        yield server


def manifest_of(folder, *urls):
    (folder / "m.csv").write_text("\n".join(["path", *urls]))
    return folder / "m.csv"


def test_urls_that_differ_by_query_are_different_files(web, tmp_path):
    web.files = {f"/get?f={n}&sig=hunter2": b"%d" % n for n in range(3)}
    urls = [web.url + name for name in web.files]
    for inputs in (list_inputs(urls), list_inputs([manifest_of(tmp_path, *urls)])):
        assert [image.file.read() for image in inputs] == [b"0", b"1", b"2"]
        names = {name for image in inputs for name in (image.id, image.file.key)}
        assert len({image.file.key for image in inputs}) == 3
        assert not any("hunter2" in name or "f=" in name for name in names)
    assert len({list_inputs([url])[0].id for url in urls}) == 3


@pytest.mark.parametrize(
    "link",
    [
        "http://me:{0}@h/a.vol",
        "https://{0}@h/a.vol?token={0}",
        "https://h/get?f=1&X-Amz-Date={0}&X-Amz-Signature={0}",
        "https://h/a.vol?sv=1&se={0}&sig={0}",
        "https://h/my a.vol?Expires={0}&Signature=x {0}",
        "http://me:a b{0}@h/a.zip?sig={0}!/day 1/a.png",
        "http://h/a.zip!/a.png?sig={0}",
        "sftp://me:p@ss{0}@h/a.vol",
        "http://me:12 {0}@h/a.vol",
        "az://box/a.vol?sig={0}",
    ],
)
def test_a_renewed_link_keeps_its_key(link):
    key = shown(link.format("hunter2"))
    assert key == shown(link.format("hunter3")) == shown(key)
    assert "hunter" not in key


@pytest.mark.parametrize("name", ["get?token=", "get?exp=", "a.png?key=", "a.png?se="])
def test_a_parameter_that_may_name_the_file_tells_urls_apart(name):
    assert shown("http://h:80?to=a@b") != shown("http://h:80?to=c@b")
    assert shown(f"http://h/{name}1") != shown(f"http://h/{name}2")


def test_files_that_differ_only_in_a_signature_get_keys_of_their_own(web, tmp_path):
    web.files = {"/get?sig=hunter1": b"1", "/get?sig=hunter2": b"2", "/get?sig=hunter3": b"1"}
    one, two, renewed = (
        image.file for image in iter_inputs([web.url + name for name in web.files], Lister())
    )
    assert (one.read(), two.read()) == (b"1", b"2")
    assert renewed.key == one.key != two.key
    assert "hunter" not in two.key


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("http://me:hunter2@h/a?sig=hunter2 is bad.", "http://h/a is bad."),
        (
            "Not http://h/a b.csv?n=a b&sig=hunter2, line 2: no.",
            "Not http://h/a b.csv, line 2: no.",
        ),
        ("eye is 'http://h/a?sig=a hunter2'. Use OD.", "eye is 'http://h/a'. Use OD."),
        ("Failed (http://h/a?sig=hun'ter2)", "Failed (http://h/a)"),
        ("No files in s3://b/day?/a.png. Why?", None),
        ("Ask http://h:80 or me@h.", None),
        (f"{shown('http://h/get?f=1')} has a=b.", None),
    ],
)
def test_messages_are_cleaned_where_they_are_made(text, clean):
    assert str(UsageError(text)) == Finding(Reason.READ_FAILED, text).message == (clean or text)


def test_only_an_etag_vouches_that_a_file_is_unchanged(web):
    def stamp(content):
        web.files["/a"] = content
        return list_inputs([f"{web.url}/a"])[0].file.stamp

    assert "" != stamp(b"1") == stamp(b"1") != stamp(b"2")
    web.abilities.remove("etag")
    assert stamp(b"1") == ""


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410, 429, 500, 503])
def test_only_a_server_that_says_so_makes_a_file_missing(web, tmp_path, status):
    web.files = {"/a.png": status, "/b.zip": status, "/good": b"1"}
    reason = "missing_file" if status in (404, 410) else "read_failed"
    for name in ("a.png", "b.zip", "b.zip!/c.png"):
        url = f"{web.url}/{name}"
        assert list(contents(url).values()) == [reason]
        if name != "b.zip":  # A manifest names an archive's members, and not the archive.
            assert list(contents(manifest_of(tmp_path, url)).values()) == [reason]
        assert existing([url]) == {url: False if reason == "missing_file" else None}
    mixed = manifest_of(tmp_path, f"{web.url}/a.png", f"{web.url}/good")
    assert list(contents(mixed).values()) == [reason, b"1"]


def test_a_failing_server_ends_the_command_with_3_and_is_asked_again(web, tmp_path, healthy):
    web.files = {"/get?f=1": 503, "/get?f=2": 403}
    inputs = [f"{web.url}/get?f=1", str(manifest_of(tmp_path, f"{web.url}/get?f=2"))]
    out = tmp_path / "x::y"
    assert CliRunner().invoke(app, ["score", *inputs, "-o", str(out)]).exit_code == 3
    web.files = {"/get?f=1": as_vol(healthy), "/get?f=2": 404}
    assert CliRunner().invoke(app, ["score", *inputs, "-o", str(out)]).exit_code == 0
    results = pd.read_parquet(out / "results.parquet")
    assert sorted(results.reason.fillna("ok")) == ["missing_file", "ok"]


def test_a_dead_server_fails_each_row_and_is_not_waited_for(web, tmp_path):
    web.files = {f"/{n}": 503 for n in range(150)}
    found = contents(manifest_of(tmp_path, *(web.url + name for name in web.files)))
    assert list(found.values()) == ["read_failed"] * 150
    assert len(web.requests) < 150 * 4


@pytest.mark.usefixtures("web")
def test_a_refused_connection_is_a_failed_read_that_quotes_no_secret():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        (image,) = list_inputs(
            [f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/a?s=hunter2"]
        )
    finding = image.file.content().finding
    assert (finding.reason, "refused" in finding.message) == ("read_failed", True)
    assert "hunter2" not in finding.message


def test_a_download_that_is_cut_short_is_not_taken_for_the_file(web):
    web.files, web.is_cutting = {"/a": b"1234"}, True
    assert contents(f"{web.url}/a") == {"a": "read_failed"}


@pytest.mark.parametrize("abilities", ABILITIES, ids=lambda names: "+".join(sorted(names)))
def test_any_server_gives_whole_files_and_archives(web, tmp_path, abilities):
    web.abilities = abilities
    web.files = {"/plain": FILES[0][1], "/empty": b"", "/moved": "/plain"}
    for name in ("plain", "moved", "empty"):
        assert contents(f"{web.url}/{name}") == {name: b"" if name == "empty" else FILES[0][1]}
    for kind in ("a.zip", "a.tar", "a.tar.gz"):
        url = f"{web.url}/{kind}?sig=a b"
        for files in (FILES, [(name, data[::-1]) for name, data in FILES]):
            web.files[f"/{kind}?sig=a b"] = pack(tmp_path / kind, files).read_bytes()
            assert contents(url) == dict(files)
        assert list_inputs([url])[0].file.key == f"{web.url}/{kind}!/{FILES[0][0]}"


def test_a_zip_on_a_server_without_ranges_is_downloaded_once(web, tmp_path):
    files = [(f"{n}.png", b"%d" % n) for n in range(40)]
    web.abilities, web.files = (
        {"head", "length"},
        {"/a.zip": pack(tmp_path / "a.zip", files).read_bytes()},
    )
    paths = {f"{web.url}/a.zip!/{name}": data for name, data in files}
    assert dict(read_many(paths)) == paths
    assert web.requests.count(("GET", "/a.zip")) == 1


def test_a_pattern_follows_the_links_of_an_index_page(web):
    page = b'<a href="a.png">a</a> <a href="b.txt">b</a>'
    web.files = {"/scans/": page, "/scans": page, "/scans/a.png": b"1"}
    assert contents(f"{web.url}/scans/*.png") == {"a.png": b"1"}


def test_signed_labels_are_read_and_their_secrets_reach_no_column_or_log(web, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    web.login = "me:hunter2"
    web.files = {"/lines.csv?n=a b&sig=hunter2": b"ilm_row,rnfl_row\n1,3\n2,5\n"}
    link = web.url.replace("//", "//me:hunter2@") + next(iter(web.files))
    manifest = tmp_path / "m.csv"
    manifest.write_text(f"path,id,true_boundaries,note\na.png,{link},{link},see {link}\n")
    (image,) = list_inputs([manifest])
    assert list(read_label(image.extra, str(manifest), columns=2).thickness_px) == [2, 3]
    with pytest.raises(UsageError, match="covers 2 columns") as error:
        read_label(image.extra, str(manifest), columns=3)
    assert "lines.csv" in caplog.text
    assert "hunter2" not in f"{image.id} {image.extra} {error.value} {caplog.text}"


def test_labels_that_differ_only_in_a_signature_are_not_mixed_up(web, tmp_path):
    web.files = {f"/get?sig={n}": b"ilm_row,rnfl_row\n0,%d\n" % n for n in (1, 2)}
    manifest = tmp_path / "m.csv"
    rows = [f"{n}.png,{web.url}/get?sig={n}" for n in (1, 2)]
    manifest.write_text("\n".join(["path,true_boundaries", *rows]))
    inputs = list_inputs([manifest])
    assert [read_label(i.extra, str(manifest), 1).thickness_px[0] for i in inputs] == [1, 2]
    manifest.unlink()
    with pytest.raises(UsageError, match="needs its query"):
        read_label(inputs[1].extra, str(manifest), 1)


@pytest.mark.parametrize("content", [403, b"name\n", b"path,eye\na,x\n", b"PK\x03\x04", b"\xff"])
def test_a_manifests_errors_do_not_quote_its_secret(web, content):
    secret = "a hunter2"
    web.files = {f"/m.csv?sig={secret}": content}
    with pytest.raises(UsageError, match=r"/m\.csv[ ,:]") as error:
        list_inputs([f"{web.url}/m.csv?sig={secret}"])
    assert "hunter2" not in "".join(traceback.format_exception(error.value))


def test_a_signed_manifest_finds_the_files_beside_it(web):
    web.files = {"/site/m.csv?sig=a/b": b"path\nscans/a.png\n", "/site/scans/a.png": b"1"}
    assert contents(f"{web.url}/site/m.csv?sig=a/b") == {"scans/a.png": b"1"}
    web.files = {"/m.csv": b"path,true_mask\na?sig=hunter2,b?sig=hunter2\n", "/a?sig=hunter2": b"1"}
    (image,) = list_inputs([f"{web.url}/m.csv"])
    assert (image.id, image.extra) == (f"{web.url}/a", {"true_mask": f"{web.url}/b"})
    assert image.file.read() == b"1"


def test_stored_paths_are_there_gone_or_unknown(web, tmp_path):
    archive = pack(tmp_path / "a.zip", FILES)
    (tmp_path / "cut.zip").write_bytes(b"PK")
    (tmp_path / "\udce9.png").touch()
    web.files = {"/a": b"1", "/get?f=1": b"1"}
    expected = {
        shown(f"{tmp_path}/\udce9.png"): True,
        f"{tmp_path}/gone/a.png": False,
        f"{archive}!/{FILES[0][0]}": True,
        f"{archive}!/gone.png": False,
        f"{tmp_path}/gone.zip!/a.png": False,
        f"{tmp_path}/cut.zip!/a.png": None,
        f"{web.url}/a": True,
        shown(f"{web.url}/get?f=1"): None,
        "nosuchscheme://a/b.png": None,
    }
    assert existing(expected) == expected
