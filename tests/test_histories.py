"""Random histories of a trial's files, with the table checked against a simple model of it."""

import shutil
import tempfile
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import rnfl_ray
from tests.outputs import checksum, decide, files_holding, manifest, score, table, thickness, write

FOLDERS = st.sampled_from(["north", "south", "west"])
NAMES = st.sampled_from(["OD", "OS", "other"])
ANY = st.integers(0, 20)


@dataclass
class Known:
    """What the table should say of one file."""

    content: str
    path: Path
    id: str | None = None
    """None until the table has shown it. From then on only a manifest may change it."""
    subject: str | None = None


class Trial(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.inputs, self.out = self.root / "in", self.root / "out"
        self.numbers = count()
        self.known, self.decisions, self.measured = [], {}, set()

    def teardown(self):
        shutil.rmtree(self.root)

    def files(self, *folders):
        found = (file for folder in folders or [""] for file in (self.inputs / folder).rglob("*"))
        return {file: file.read_text() for file in sorted(found) if file.is_file()}

    def pick(self, choices, number):
        return list(choices)[number % len(choices)]

    def free_path(self, folder, name):
        """No path is used twice: the model leaves changed files to the tests of single cases."""
        path = self.inputs / folder / name
        if path.exists() or any(known.path == path for known in self.known):
            path = path.with_name(f"{name}{next(self.numbers)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    @initialize()
    def first_files(self):
        for folder in ("north", "south"):
            self.arrive(folder, "OD")
        self.score_folders({"north"})

    @rule(folder=FOLDERS, name=NAMES)
    def arrive(self, folder, name):
        path = self.free_path(folder, name)
        write(path.parent, **{path.name: f"oct {next(self.numbers):04}"})

    @precondition(lambda self: self.files())
    @rule(which=ANY, folder=FOLDERS, name=NAMES, how=st.sampled_from([shutil.move, shutil.copy]))
    def rename_or_copy(self, which, folder, name, how):
        how(self.pick(self.files(), which), self.free_path(folder, name))

    @rule(source=FOLDERS, into=FOLDERS)
    def pool(self, source, into):
        for file in self.files(source):
            shutil.move(file, self.free_path(f"{into}/pooled", file.name))

    @precondition(lambda self: self.files())
    @rule(which=ANY)
    def delete(self, which):
        self.pick(self.files(), which).unlink()

    @rule(folders=st.sets(FOLDERS, min_size=1))
    def score_folders(self, folders):
        folders = sorted(folder for folder in folders if self.files(folder))
        if folders:
            self.score(self.files(*folders), *(self.inputs / folder for folder in folders))
            for path, present in table(self.out, "path", "file_present"):
                if Path(path).relative_to(self.inputs).parts[0] in folders:
                    assert present == Path(path).exists()

    @precondition(lambda self: self.files())
    @rule(shift=ANY)
    def renumber(self, shift):
        """The trial's one manifest lists every file, and numbers them anew."""
        files = self.files()
        ids = [f"P{(number + shift) % len(files)}" for number in range(len(files))]
        subjects = [f"subject-{content[-4:]}" for content in files.values()]
        listed = manifest(self.root / "m.csv", path=list(files), id=ids, subject=subjects)
        before = {id(known): known.id for known in self.known}
        self.score(files, listed, ids=dict(zip(files, ids, strict=True)))
        for known in self.known:
            if known.path in files:
                known.subject = f"subject-{known.content[-4:]}"
            elif before[id(known)] in ids:
                known.id = None

    def score(self, files, *inputs, ids=None):
        unscored = [path.name for path, content in files.items() if content not in self.measured]
        outcome = score(self.out, *inputs, scoring=unscored)
        self.measured |= set(files.values())
        paths = [Path(path) for (path,) in table(self.out, "path")]
        listed_before = {known.path for known in self.known}
        for known, path in zip(self.known, paths, strict=False):
            if path != known.path:
                # Among copies the table may choose, but a row only follows its own content.
                is_same_listing = ids and ids.get(path) == known.id
                assert files[path] == known.content
                assert is_same_listing or not known.path.exists() or known.path in paths
                known.path = path
        for path in paths[len(self.known) :]:
            # A file gets a new row only if no row of its content had lost its file.
            others = [known for known in self.known if known.content == files[path]]
            assert all(known.path.exists() for known in others)
            assert path not in listed_before or ids
            self.known.append(Known(files[path], path))
        assert set(files) <= set(paths)
        assert len(set(paths)) == len(paths) == outcome.rows
        for known in self.known:
            known.id = (ids or {}).get(known.path, known.id)

    @precondition(lambda self: self.known)
    @rule(which=ANY, decision=st.sampled_from(["accepted", "excluded", None]))
    def review(self, which, decision):
        known = self.pick(self.known, which)
        decide(self.out, known.id, decision)
        self.decisions[known.content] = decision

    @precondition(lambda self: self.known)
    @rule(which=ANY, by=st.sampled_from(["subject", "path"]))
    def forget(self, which, by):
        chosen = self.pick(self.known, which)
        named = {by: getattr(chosen, by)} if getattr(chosen, by) else {"id": chosen.id}
        rnfl_ray.forget(self.out, **named)
        self.known = [known for known in self.known if known.content != chosen.content]
        self.decisions.pop(chosen.content, None)
        self.measured.discard(chosen.content)
        assert (
            files_holding(self.out, checksum(chosen.content), f"subject-{chosen.content[-4:]}")
            == []
        )

    @invariant()
    def the_table_is_as_the_model_says(self):
        names = ("id", "path", "checksum", "subject", "rnfl_global_um", "review_decision")
        rows, first = table(self.out, *names, "duplicate_of", "usable"), {}
        for known, row in zip(self.known, rows, strict=True):
            known.id = known.id or row[0]
            original = first.get(known.content)
            first.setdefault(known.content, known.id)
            decision = self.decisions.get(known.content)
            assert row == (
                *(known.id, str(known.path), checksum(known.content), known.subject),
                *(thickness(known.content, "oct", None, "1"), decision, original),
                original is None and decision != "excluded",
            )


TestTrial = Trial.TestCase
TestTrial.settings = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=8,
    stateful_step_count=25,
    suppress_health_check=list(HealthCheck),
)
