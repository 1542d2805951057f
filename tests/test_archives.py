import io
import os
import struct
import subprocess
import tarfile
import zipfile

import numpy as np
import pytest

import rnfl_ray
from rnfl_ray.core.errors import ImageError
from rnfl_ray.sources import tars
from rnfl_ray.sources.inputs import list_inputs
from rnfl_ray.sources.listing import Lister, read_many
from rnfl_ray.sources.stored import read_bytes
from tests.runs import without_ray  # noqa: F401
from tests.scans import as_vol, encode, row_of, simulated_scan

ZIPS = {"stored": 0, "deflate": 8, "bzip2": 12, "lzma": 14}
KINDS = [*(f"{method}.zip" for method in ZIPS), "a.tar", "a.tar.gz", "a.tar.bz2", "a.tar.xz"]
FILES = [(f"day {n}/é{n}.png", np.random.default_rng(n).bytes(700) * 2) for n in range(4)]


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", ZIPS.get(path.stem, zipfile.ZIP_DEFLATED)) as archive:
            for name, data in files:
                archive.writestr(name, data)
    else:
        with tarfile.open(path, f"w:{path.name.partition('.tar')[2][1:]}") as archive:
            for name, data in files:
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return path


def contents(location, lister=None):
    """Each listed file's bytes, or the reason in its row."""
    found = {}
    for image in list_inputs([location], lister or Lister()):
        try:
            found[image.id] = image.file.read()
        except ImageError as error:
            found[image.id] = error.finding.reason
    return found


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("kind", KINDS)
def test_every_member_is_listed_and_can_be_read_by_its_path(kind, tmp_path):
    odd = [("twice", b"1"), ("twice", b"2"), ("../empty", b""), ("inner.zip", b"PK")]
    clutter = [("__MACOSX/._a.png", b"x"), ("day 1/.DS_Store", b"x")]
    archive, lister = pack(tmp_path / kind, FILES + odd + clutter), Lister()
    expected = {
        "twice": b"1",
        "(2)/twice": b"2",
        "../empty": b"",
        "inner.zip": "unsupported_format",
    }
    assert contents(archive, lister) == dict(FILES) | expected
    assert lister.clutter == 2
    assert contents(tmp_path)[f"{kind}!/(2)/twice"] == b"2"
    assert [read_bytes(f"{archive}!/{name}") for name, _ in FILES] == [data for _, data in FILES]
    paths = {f"{archive}!/{name}": data for name, data in reversed(FILES)}
    assert dict(read_many(paths)) == paths
    assert os.listdir(tmp_path) == [kind]


@pytest.mark.parametrize("kind", KINDS)
def test_damage_never_hides_a_member_or_passes_for_one(kind, tmp_path, rng):
    whole = pack(tmp_path / kind, FILES).read_bytes()
    for trial in range(40):
        place = int(rng.integers(len(whole.rstrip(b"\0"))))
        flipped = whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :]
        is_cut = trial % 2
        (tmp_path / kind).write_bytes(whole[:place] if is_cut else flipped)
        found = list(contents(tmp_path / kind).values())
        read = [data for data in found if isinstance(data, bytes)]
        assert len(read) == len(FILES) or len(read) < len(found), place
        if is_cut or kind != "a.tar":  # A plain tar has no checksum for its members.
            assert set(read) <= {data for _, data in FILES}, place


@pytest.mark.parametrize("kind", ["deflate.zip", "a.tar.gz"])
def test_a_member_past_the_limit_is_not_expanded(kind, tmp_path, monkeypatch):
    for module in ("files", "tars"):
        monkeypatch.setattr(f"rnfl_ray.sources.{module}.MAX_FILE_BYTES", 2**20)
    archive = pack(tmp_path / kind, [FILES[0], ("bomb", bytes(2**22)), FILES[1]])
    assert contents(archive) == dict(FILES[:2]) | {"bomb": "too_large"}


@pytest.mark.parametrize("method", ["deflate", "bzip2", "lzma"])
def test_a_member_that_understates_its_size_is_damaged(method, tmp_path):
    archive = pack(tmp_path / f"{method}.zip", [("bomb", bytes(2**22 + 1)), FILES[0]])
    claims = (struct.pack("<I", size) for size in (2**22 + 1, 1000))
    archive.write_bytes(archive.read_bytes().replace(*claims))
    assert contents(archive) == dict(FILES[:1]) | {"bomb": "damaged_archive"}


def test_a_tars_hard_links_are_read_and_its_other_oddities_get_rows(tmp_path):
    scans = tmp_path / "scans"
    scans.mkdir()
    (scans / "a").write_bytes(b"scan")
    (scans / "hard").hardlink_to(scans / "a")
    (scans / "soft").symlink_to("a")
    with (scans / "holes").open("wb") as file:
        file.truncate(2**20)
    subprocess.run(["tar", "--sparse", "-czf", tmp_path / "a.tgz", "-C", scans, "."], check=True)
    refused = dict.fromkeys(["soft", "holes"], "unsupported_format")
    assert contents(tmp_path / "a.tgz") == {"a": b"scan", "hard": b"scan"} | refused
    assert set(dict(read_many(f"{tmp_path}/a.tgz!/{n}" for n in ("a", "hard"))).values()) == {
        b"scan"
    }


@pytest.mark.usefixtures("without_ray")
def test_a_rerun_scores_only_new_members_and_reads_no_unchanged_tar(tmp_path, monkeypatch):
    scans, out = tmp_path / "scans", tmp_path / "out"
    scans.mkdir()
    files = [(f"{seed}.vol", as_vol(simulated_scan(seed))) for seed in (1, 2)]
    pack(scans / "a.tar.gz", files)
    pack(scans / "b.zip", files[:1])
    (scans / "c.zip").write_bytes(b"cut short")
    (scans / "Thumbs.db").write_bytes(encode(np.zeros((9, 9), np.uint8)))
    first = rnfl_ray.score(scans, out)
    assert (first.scored, first.skipped) == (4, 1)
    assert first.results.set_index("id").reason.dropna().to_dict() == {"c.zip": "damaged_archive"}

    pack(scans / "b.zip", files)
    pack(scans / "c.zip", files[1:])
    monkeypatch.delattr(tars, "list_tar")
    (tmp_path / "m.csv").write_text("path,id\nscans/b.zip!/1.vol,x\nscans/b.zip!/3.vol,y\n")
    second = rnfl_ray.score([scans, tmp_path / "m.csv"], out)
    # The two new members have content that is known, so only the missing one is tried.
    assert (second.scored, second.reused) == (1, 5)
    results = second.results.set_index("id")
    assert results.reason.dropna().to_dict() == {"y": "missing_file"}
    for row in results.drop("y").itertuples():
        expected = row_of(dict(files)[row.path.rpartition("/")[2]])["rnfl_global_um"]
        assert row.rnfl_global_um == pytest.approx(expected, abs=0.01)
