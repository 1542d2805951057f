"""An image is its content: rows, ids and decisions while files move, repeat and go."""

import shutil

import pandas as pd
import pytest

import rnfl_ray
from rnfl_ray import UsageError
from rnfl_ray.results.decisions import plain_rows
from rnfl_ray.results.store import Store
from tests.outputs import checksum, decide, decisions_file, manifest, score, table, write

A, B = checksum("oct a"), checksum("oct b")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def site(tmp_path):
    return write(tmp_path / "site", a="oct a", b="oct b")


def listed(site, name="m.csv", **changes):
    columns = {"path": ["a", "b"], "id": ["P1", "P2"], "subject": ["S1", "S2"], "eye": ["OD", "OS"]}
    return manifest(
        site.parent / name, **columns | {"path": [f"{site.name}/{n}" for n in "ab"]} | changes
    )


def swap(first, second):
    first.rename(held := first.with_name("held"))
    second.rename(first)
    held.rename(second)


@pytest.mark.parametrize("packing", [None, "zip", "gztar"])
def test_a_moved_file_keeps_its_row_its_decision_and_its_columns(out, site, packing):
    score(out, listed(site))
    decide(out, "P1", "excluded")
    moved = site.rename(site.with_name("renamed"))
    if packing:
        moved = shutil.make_archive(moved, packing, moved)
        shutil.rmtree(site.with_name("renamed"))
    outcome = score(out, moved, scoring=[])
    assert (outcome.rows, outcome.new, outcome.moved, outcome.gone) == (2, 0, 2, 0)
    assert table(out, "id", "subject", "eye", "review_decision", "usable") == [
        ("P1", "S1", "OD", "excluded", False),
        ("P2", "S2", "OS", None, True),
    ]
    assert all(path.startswith(str(moved)) for (path,) in table(out, "path"))
    assert not (out / "replaced").exists()


def test_pooling_folders_moves_no_id_and_no_decision(out, tmp_path):
    p1, p2 = write(tmp_path / "p1", OD="oct a"), write(tmp_path / "p2", OD="oct b")
    score(out, p1)
    decide(out, "OD", "excluded")
    for inputs in ([p1, p2], [p2], [p2 / "OD", p1, p1]):
        score(out, *inputs)
        assert table(out, "id", "review_decision") == [("OD", "excluded"), (str(p2 / "OD"), None)]


def test_a_decision_stays_with_its_image_when_ids_are_swapped(out, site):
    score(out, listed(site))
    decide(out, "P1", "excluded")
    assert score(out, listed(site, id=["P2", "P1"]), scoring=[]).relabelled == 2
    assert table(out, "checksum", "id", "review_decision") == [
        (A, "P2", "excluded"),
        (B, "P1", None),
    ]
    assert list(pd.read_parquet(out / "replaced").id) == ["P1", "P2"]


def test_renumbering_copies_adds_no_row(out, site):
    write(site, b="oct a")
    score(out, manifest(site / "m.csv", path=["a", "b"], id=["P1", "P2"]))
    score(out, manifest(site / "m.csv", path=["a", "b"], id=["P3", "P1"]))
    assert table(out, "id", "duplicate_of") == [("P3", None), ("P1", "P3")]


def test_a_decision_stays_with_its_image_when_files_swap_names(out, site):
    score(out, site)
    decide(out, "a", "excluded")
    swap(site / "a", site / "b")
    score(out, site, scoring=[])
    assert table(out, "checksum", "id", "path", "review_decision", "review_outdated") == [
        (A, "a", str(site / "b"), "excluded", None),
        (B, "b", str(site / "a"), None, None),
    ]


def test_another_sites_decisions_are_refused_though_ids_and_paths_agree(out, site, tmp_path):
    score(tmp_path / "theirs", site)
    rows = plain_rows(Store(tmp_path / "theirs").results())
    score(out, write(site, a="oct c", b="oct d"))
    with pytest.raises(UsageError, match="none of the images"):
        rnfl_ray.write_report(out, decisions=decisions_file(tmp_path / "d.json", rows, "excluded"))
    assert table(out, "review_decision") == [(None,), (None,)]


def test_a_folder_erases_nothing_that_a_manifest_said(out, site):
    score(out, listed(site))
    before = Store(out).results()
    for inputs in ([site], [site], [site, listed(site)], [site, listed(site)]):
        assert score(out, *inputs, scoring=[]).counts == {("ok", None): 2}
        pd.testing.assert_frame_equal(Store(out).results(), before)


def test_a_manifest_corrects_itself_and_adds_to_another(out, site):
    score(out, listed(site, name_of_patient=["x", "y"]))
    score(out, listed(site, subject=["S9", "S2"]))
    score(out, manifest(site.parent / "more.csv", path=["site/a"], iop=[14]), scoring=[])
    assert table(out, "id", "subject", "iop", "name_of_patient", "status") == [
        ("P1", "S9", 14, None, "ok"),
        ("P2", "S2", None, None, "ok"),
    ]


def test_a_folder_is_renamed_with_its_manifest_and_its_missing_files(out, site):
    file = manifest(site / "m.csv", path=["a", "b", "never"], id=["P1", "P2", "P3"])
    score(out, file)
    (site / "b").unlink()
    score(out, site.rename(site.with_name("renamed")) / "m.csv")
    assert table(out, "id", "status", "file_present") == [
        ("P1", "ok", True),
        ("P2", "ok", False),
        ("P3", "error", False),
    ]


@pytest.mark.parametrize("together", [True, False])
def test_two_manifests_that_use_one_id_are_both_kept(out, site, together):
    first, second = (manifest(site / f"{n}.csv", path=[n], id=["P1"]) for n in "ab")
    for inputs in ([[first, second]] if together else [[first], [second]]) + [[second], [first]]:
        score(out, *inputs)
    assert table(out, "id", "checksum") == [("P1", A), ("P1 (2)", B)]


def test_an_id_twice_in_one_manifest_is_refused(out, site):
    with pytest.raises(UsageError, match="'P1' is listed more than once"):
        score(out, listed(site, id=["P1", "P1"]))
    assert not out.exists()


def test_an_id_that_its_manifest_gives_to_another_file_takes_nothing_along(out, site):
    score(out, manifest(site / "m.csv", path=["a"], id=["P1"]))
    decide(out, "P1", "excluded")
    assert score(out, manifest(site / "m.csv", path=["b"], id=["P1"])).ids_given_up == 1
    assert table(out, "id", "review_decision") == [(str(site / "a"), "excluded"), ("P1", None)]


def test_a_mistyped_path_leaves_no_row_once_it_is_corrected(out, site):
    score(out, manifest(site / "m.csv", path=["typo"], id=["P1"]))
    score(out, manifest(site / "m.csv", path=["a"], id=["P1"]))
    assert table(out, "id", "status") == [("P1", "ok")]


@pytest.mark.parametrize("with_folder", [False, True])
def test_a_manifest_with_outdated_paths_takes_no_id_from_a_measured_row(out, site, with_folder):
    file = listed(site)
    score(out, file)
    score(out, renamed := site.rename(site.with_name("renamed")))
    outcome = score(out, file, *[renamed] * with_folder)
    assert outcome.counts["error", "missing_file"] == 2
    measured = [row for row in table(out, "id", "status", "file_present") if row[1] == "ok"]
    assert measured == [("P1", "ok", True), ("P2", "ok", True)]
    renamed.rename(site)
    score(out, file)
    assert table(out, "id", "status") == [("P1", "ok"), ("P2", "ok")]


def test_a_file_that_goes_keeps_its_measured_row_and_may_come_back(out, site):
    file = listed(site)
    score(out, file)
    site.rename(unmounted := site.with_name("unmounted"))
    outcome = score(out, file)
    assert (outcome.counts, outcome.gone) == ({("error", "missing_file"): 2}, 2)
    assert table(out, "status", "file_present", "usable") == [("ok", False, True)] * 2
    unmounted.rename(site)
    assert score(out, file, scoring=[]).gone == 0


def test_only_a_listing_that_covers_a_file_says_that_it_has_gone(out, site, tmp_path):
    score(out, site)
    score(out, other := write(tmp_path / "site2", c="oct c"))
    assert score(out, site / "a*").gone == 0
    (site / "b").unlink()
    assert score(out, other).gone == 0
    score(out, site.rename(tmp_path / "renamed"))
    assert table(out, "id", "file_present") == [("a", True), ("b", False), ("c", True)]


def test_a_copy_is_a_duplicate_and_shares_the_decision(out, site):
    score(out, write(site, page="oct page"))
    outcome = score(out, write(site, copy="oct a", page2="oct page"), scoring=[])
    assert (outcome.new, outcome.duplicates) == (3, 3)
    assert table(out, "id", "duplicate_of", "usable")[-3:] == [
        ("copy", "a", False),
        ("page2#OD", "page#OD", False),
        ("page2#OS", "page#OS", False),
    ]
    decide(out, "a", "excluded")
    decide(out, "page2#OS", "excluded")
    excluded = [name for name, decision in table(out, "id", "review_decision") if decision]
    assert excluded == ["a", "page#OS", "copy", "page2#OS"]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("subject", ["S1", "S2"]),
        ("eye", ["OD", "OS"]),
        ("visit_date", ["2020-01-01", "2021-01-01"]),
    ],
)
def test_one_content_under_two_names_needs_review_until_that_is_corrected(
    out, site, column, values
):
    write(site, b="oct a")
    score(out, manifest(site / "m.csv", path=["a"], **{column: values[:1]}))
    decide(out, "a", "accepted")
    outcome = score(out, manifest(site / "m.csv", path=["a", "b"], **{column: values}))
    assert outcome.counts == {("review", "conflicting_sources"): 2}
    assert table(out, "usable") == [(False,), (False,)]
    assert column.removesuffix("_date") in table(out, "message")[0][0]
    score(out, manifest(site / "m.csv", path=["a", "b"], **{column: values[:1] * 2}))
    assert table(out, "status", "usable") == [("ok", True), ("ok", False)]


def test_two_manifests_that_give_one_file_to_two_subjects_need_review(out, site):
    for n in "12":
        score(out, manifest(site / f"{n}.csv", path=["a"], id=[f"P{n}"], subject=[f"S{n}"]))
    assert table(out, "subject", "status") == [("S1", "review"), ("S2", "review")]


def test_when_a_file_changes_an_acceptance_lapses_and_an_exclusion_stays(out, site):
    score(out, site)
    decide(out, "a", "accepted")
    decide(out, "b", "excluded")
    score(out, write(site, a="oct c", b="oct d"))
    score(out, site.rename(site.with_name("renamed")))
    assert table(out, "review_decision", "review_outdated") == [
        (None, "file_changed"),
        ("excluded", "file_changed"),
    ]


def test_a_new_file_at_the_path_of_one_that_moved_gets_nothing_of_it(out, site):
    score(out, site)
    decide(out, "a", "excluded")
    (site / "a").rename(site / "c")
    score(out, write(site, a="oct new"), scoring=["a"])
    assert table(out, "id", "review_decision") == [
        ("a", "excluded"),
        ("b", None),
        (str(site / "a"), None),
    ]


def test_a_file_has_moved_if_its_unlisted_path_holds_another(out, site, tmp_path):
    score(out, site)
    write(site, a="oct c")
    assert score(out, write(tmp_path / "elsewhere", z="oct a"), scoring=[]).moved == 1


def test_a_mended_archive_loses_its_own_row(out, site, tmp_path):
    (tmp_path / "site.zip").write_text("no archive")
    score(out, tmp_path / "site.zip")
    score(out, shutil.make_archive(site, "zip", site))
    assert sorted(table(out, "id", "status")) == [("a", "ok"), ("b", "ok")]


def test_a_layout_gives_columns_and_a_path_that_does_not_fit_says_so(out, tmp_path):
    tree = write(tmp_path / "tree", stray="oct b")
    write(tree / "S1", OD="oct a")
    score(out, tree)
    score(out, tree, layout="{subject}/*", scoring=[])
    assert table(out, "subject", "status", "usable") == [
        ("S1", "ok", True),
        (None, "review", False),
    ]
    assert "layout" in table(out, "message")[1][0]


def test_comparing_matches_content_before_ids_and_counts_a_copy_once(out, site, tmp_path):
    score(out, listed(site))
    score(tmp_path / "other", listed(site, id=["P2", "P1"]), write(site, copy="oct a"))
    (pair,) = rnfl_ray.compare(out, tmp_path / "other")["pairs"]
    assert (pair["in_both"], pair["only_in_b"], pair["changed_files"]) == (2, 0, 0)
    assert pair["columns"]["rnfl_global_um"]["mean_absolute"] == 0
