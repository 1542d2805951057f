"""The table's rules, on made-up results."""

import hashlib
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rnfl_ray import UsageError
from rnfl_ray.core.schema import PROFILE_COLUMNS, RESULT_COLUMNS, new_result
from rnfl_ray.results import lease
from rnfl_ray.results.store import Store
from rnfl_ray.sources.inputs import Input, listed_row
from rnfl_ray.sources.stored import StoredFile

FIRST_RELEASE = Path(__file__).parent / "data/output-0.1.0"


def thickness(*facts):
    return float(hashlib.sha256(repr(facts).encode()).digest()[0])


def run(store, files, models=("oct",), settings="", folder="/in", **extra):
    """`files` gives each name's content. A model takes the contents that start with its name."""
    listing, results, finished = [], [], store.finished_keys()
    for name, content in files.items():
        for model in models:
            key = repr((folder, name, content, model, settings))
            image = Input(name, StoredFile(f"{folder}/{name}"), extra=extra)
            listing.append(listed_row(image, key, model) | {"settings": settings})
            for part in ("OD", "OS") if "page" in (content or "") else (None,):
                row, profile = {"result_key": key, "checksum": content, "part": part}, None
                if content is None:
                    row |= {"status": "error", "reason": "read_failed"}
                elif model.startswith(content[:3]):
                    value = thickness(content, model, part, settings)
                    row |= {"status": "ok", "model": model, "rnfl_global_um": value}
                    profile = {"ilm_row": np.float32([value])}
                else:
                    row |= {"status": "rejected", "reason": "no_model"}
                results += [] if key in finished else [new_result(row, profile)]
    store.write_part(results)
    return store.assemble(listing, set())


def rows(store):
    """Also checks that the measured rows, and only those, have their own profiles."""
    table = store.results()
    measured = {(r.id, r.model): r.rnfl_global_um for r in table.itertuples() if r.status == "ok"}
    profiles = [((p["id"], p["model"]), p["ilm_row"][0]) for p in store.profiles()]
    assert sorted(profiles) == sorted(measured.items())
    return sorted(zip(table.id, table.model.fillna(""), strict=True))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_a_page_has_a_row_for_each_eye_until_it_changes(store):
    run(store, {"a": "oct page"}, ["oct", "oct2", "pho"])
    assert rows(store) == [("a#OD", "oct"), ("a#OD", "oct2"), ("a#OS", "oct"), ("a#OS", "oct2")]
    assert run(store, {"a": "oct scan"}).replaced == 4
    assert rows(store) == [("a", "oct")]


def test_an_image_that_no_model_takes_has_one_row_and_deletes_nothing(store):
    outcome = run(store, {"a": "oct", "b": "photo", "c": "text"}, ["oct", "pho"])
    assert outcome.counts == {("ok", None): 2, ("rejected", "no_model"): 1}
    run(store, {"a": "oct", "b": "photo", "c": "text"}, ["pho"])
    assert rows(store) == [("a", "oct"), ("b", "pho"), ("c", "")]
    run(store, {"a": None}, ["pho"])
    assert rows(store) == [("a", ""), ("a", "oct"), ("b", "pho"), ("c", "")]


def test_other_settings_are_counted_and_what_they_replace_is_kept(store, tmp_path):
    run(store, {"a": "oct 1", "b": "oct 2"}, settings="old")
    before = store.results()
    outcome = run(store, {"a": "oct 1"}, settings="new")
    assert (outcome.replaced, outcome.other_settings) == (1, 1)
    assert store.results().set_index("id").settings.to_dict() == {"a": "new", "b": "old"}
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "replaced"), before[:1])


@pytest.mark.parametrize("seed", range(4))
def test_any_history_leaves_one_row_for_each_current_image_and_model(store, seed, monkeypatch):
    for module in ("assembly", "parts", "parquet", "spill"):
        monkeypatch.setattr(f"rnfl_ray.results.{module}.ROWS_AT_ONCE", 3)
    rng, content, scored_by = np.random.default_rng(seed), {}, {}
    for _ in range(6):
        models = [str(m) for m in rng.permutation(["oct", "oct2", "pho"])[: rng.integers(1, 4)]]
        names = [str(name) for name in rng.permutation(list("abcdef"))[: rng.integers(1, 7)]]
        for name in names:
            if name not in content or rng.random() < 0.3:
                kind = rng.choice(["oct", "oct page", "photo", "text"])
                content[name], scored_by[name] = f"{kind} {rng.random()}", set()
            scored_by[name] |= {model for model in models if model.startswith(content[name][:3])}
        run(store, {name: content[name] for name in names}, models)
        assert rows(store) == sorted(
            (name + eye, model)
            for name in content
            for eye in (("#OD", "#OS") if "page" in content[name] else ("",))
            for model in scored_by[name] or [""]
        )


def test_a_column_of_two_types_loses_nothing(store):
    run(store, {"a": "oct 1"}, site=7, dose=1, empty=None)
    run(store, {"b": "oct 2"}, site="007", dose=1.5, empty=2)
    table = store.results()[["site", "dose", "empty"]].fillna(0)
    assert table.values.tolist() == [["7", 1, 0], ["007", 1.5, 2]]


def test_a_late_failure_does_not_outrank_a_result(store):
    for status, reason in (("ok", None), ("error", "read_failed")):
        store.write_part([new_result({"result_key": "k", "status": status, "reason": reason})])
    image = Input("a", StoredFile("/a"))
    assert store.assemble([listed_row(image, "k")], set()).counts == {("ok", None): 1}


def test_a_damaged_part_is_named_and_its_rows_are_scored_again(store, tmp_path):
    run(store, {"a": "oct 1"})
    (part,) = tmp_path.glob("parts/*.parquet")
    part.write_bytes(part.read_bytes()[:100])
    with pytest.raises(UsageError, match=f"{part.name} is damaged"):
        run(store, {"a": "oct 1", "b": "oct 2"})
    assert rows(store) == [("a", "oct")]
    part.unlink()
    run(store, {"a": "oct 1", "b": "oct 2"})
    assert rows(store) == [("a", "oct"), ("b", "oct")]


def test_jobs_that_end_together_lose_none_of_each_others_rows(store):
    with ThreadPoolExecutor(6) as jobs:
        list(jobs.map(lambda n: run(Store(store.folder), {n: f"oct {n}"}), "abcdef"))
    assert rows(store) == [(name, "oct") for name in "abcdef"]


def test_a_killed_jobs_lease_expires_and_a_live_ones_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "EXPIRY_S", 0.8)
    (tmp_path / "000000000007").write_text("held")
    order = []

    def job(name):
        with lease.lease(str(tmp_path)) as check_held:
            order.append(name)
            time.sleep(1.5 if len(order) == 1 else 0)
            check_held()
            order.append(name)

    with ThreadPoolExecutor(2) as jobs:
        list(jobs.map(job, "ab"))
    assert "".join(order) in ("aabb", "bbaa")

    with lease.lease(str(tmp_path)) as check_held:
        (tmp_path / "000000000099").write_text("held")
        with pytest.raises(UsageError, match="took over"):
            check_held()


def test_a_folder_of_the_first_release_opens_whole_and_keeps_its_rows(tmp_path):
    store = Store(shutil.copytree(FIRST_RELEASE, tmp_path / "out"))
    old = {n: pd.read_parquet(FIRST_RELEASE / f"{n}.parquet") for n in ("results", "profiles")}
    assert {column.name for column in RESULT_COLUMNS} <= set(store.results())
    assert {column.name for column in PROFILE_COLUMNS} <= set(next(store.profiles()))

    store.check_writable()
    store.refresh()
    run(store, {"new": "oct"}, visits=4)
    for name, before in old.items():
        after = pd.read_parquet(tmp_path / f"out/{name}.parquet")
        assert list(after.id) == [*before.id, "new"]
        pd.testing.assert_frame_equal(after[before.columns][:-1], before)
