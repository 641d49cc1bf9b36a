"""No sequence of identify, edit, enrol, move, rename and card reuse loses or misnames a photo."""

import shutil
import tempfile
from pathlib import Path

import pytest
from enrolment_support import read_rows, write_image, write_rows
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from wildnb import Catalogue, read_dataset
from wildnb.data.spreadsheets import escape_formula
from wildnb.utils.errors import UserError

NAMES = ["A", "a", "B", "007", "../x", "CON"]
ANSWERS = st.lists(st.sampled_from(NAMES), min_size=1, max_size=2)
IMAGE_SEEDS = range(10)


class CatalogueMachine(RuleBasedStateMachine):
    """The model is `expected`: each image's identity, by its seed.

    `query_seeds` maps the card's file names to seeds, and `identified_seeds` does so as of the latest results.
    """

    def __init__(self, parent, has_spreadsheet):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(dir=parent))
        self.catalogue_directory = self.root / "catalogue"
        self.spreadsheet_path = self.catalogue_directory / "metadata.csv" if has_spreadsheet else None
        self.seeds_by_content = {write_image(self.root / "x.jpg", seed).read_bytes(): seed for seed in IMAGE_SEEDS}
        self.expected, self.enrolled_seeds, self.rename_count = {0: "A", 1: "B"}, set(), 0
        rows = [{"path": f"{name}/{seed}.jpg", "identity": name} for seed, name in self.expected.items()]
        for seed, row in enumerate(rows):
            write_image(self.catalogue_directory / row["path"], seed)
        if has_spreadsheet:
            write_rows(self.spreadsheet_path, rows)
        self.catalogue = Catalogue(self.catalogue_directory, recipe="none")
        self.decisions_path = self.root / "results/decisions.csv"
        self.card_count, self.is_protected, self.enrolled_answers = 0, False, {}

    def get_enrolled_name(self, seed, name):
        "Return the earlier answer that `name` is compared with: the last in the same sheet, or else an equal one."
        answers = self.enrolled_answers.get(seed, [])
        own_names = [earlier_name for sheet, earlier_name in answers if sheet == self.decisions_path]
        return own_names[-1] if own_names else name if any(name == answer[1] for answer in answers) else None

    @initialize(names=ANSWERS)
    def enrol_first_card(self, names):
        "Every sequence starts with an enrolment, and with the same decisions enrolled again from a reused card."
        self.process_next_card(names, False, False)
        self.reuse_card(False)
        self.enrol_decisions()

    @rule(keeps_first_image=st.booleans())
    def reuse_card(self, keeps_first_image):
        seeds = [2 + (2 * self.card_count + index) % 8 for index in range(2)]
        self.query_seeds = {
            "IMG_0.JPG": self.query_seeds["IMG_0.JPG"] if keeps_first_image else seeds[0],
            "IMG_1.JPG": seeds[1],
        }
        self.card_count += 1
        for name, seed in self.query_seeds.items():
            write_image(self.catalogue_directory / "card" / name, seed)
        rows = [{"path": name, "encounter": "1", "notes": f"seed {seed}"} for name, seed in self.query_seeds.items()]
        write_rows(self.catalogue_directory / "card/metadata.csv", rows)

    @rule()
    def identify_card(self):
        if self.is_protected:
            with pytest.raises(UserError, match="was edited"):
                self.catalogue.identify(self.catalogue_directory / "card", self.root / "results")
            return
        self.catalogue.identify(self.catalogue_directory / "card", self.root / "results")
        self.decisions_path, self.identified_seeds, self.answers = (
            self.root / "results/decisions.csv",
            dict(self.query_seeds),
            None,
        )
        self.rows, self.enrolled_content = read_rows(self.decisions_path), None

    @rule(names=ANSWERS, is_moved=st.booleans())
    def edit_decisions(self, names, is_moved):
        "Reverse the rows, and keep one for each of `names`."
        rows = [
            row
            | {"decision": "known" if name in self.expected.values() else "new", "identity": name, "probability": ""}
            for row, name in zip(self.rows[::-1], names, strict=False)
        ]
        self.decisions_path = write_rows(self.root / ("moved.csv" if is_moved else "results/decisions.csv"), rows)
        self.answers = {row["path"]: (row["decision"], row["identity"]) for row in rows}
        if not is_moved:
            self.is_protected = self.decisions_path.read_bytes() != self.enrolled_content

    @precondition(lambda self: self.answers)
    @rule()
    def enrol_decisions(self):
        answers = {self.identified_seeds[path]: answer for path, answer in self.answers.items()}
        sheet, existing_names = self.decisions_path, set(self.expected.values())
        changed = {
            seed: answer for seed, answer in answers.items() if self.get_enrolled_name(seed, answer[1]) != answer[1]
        }
        added = {seed: name for seed, (_, name) in changed.items() if seed not in self.expected}
        confirmed_names = {
            name for seed, (_, name) in answers.items() if seed not in changed or self.expected.get(seed) == name
        }
        is_valid = all(
            (seed in self.enrolled_seeds if seed not in added else seed in self.query_seeds.values())
            and (name in confirmed_names or (name in existing_names) == (decision == "known"))
            for seed, (decision, name) in changed.items()
        )
        if not is_valid:
            with pytest.raises(UserError):
                self.catalogue.enrol(sheet, allow_similar=True)
            return
        assert self.catalogue.enrol(sheet, allow_similar=True).photos == len(added)
        for seed, (_, name) in changed.items():
            self.expected[seed] = name
            self.enrolled_answers.setdefault(seed, []).append((sheet, name))
        self.enrolled_seeds |= added.keys()
        if self.decisions_path.parent.name == "results":
            self.is_protected, self.enrolled_content = False, self.decisions_path.read_bytes()

    @rule(names=ANSWERS, is_moved=st.booleans(), is_reused_early=st.booleans())
    def process_next_card(self, names, is_moved, is_reused_early):
        "Run the documented loop in order, which random steps rarely do."
        self.reuse_card(False)
        self.identify_card()
        self.edit_decisions(names, is_moved)
        if is_reused_early:
            self.reuse_card(False)
        self.enrol_decisions()

    def read_catalogue(self):
        dataset = read_dataset(self.catalogue_directory)
        assert dataset.unreadable.empty
        return dataset.metadata.assign(
            seed=[self.seeds_by_content[Path(file).read_bytes()] for file in dataset.get_column("file")]
        )

    def set_spreadsheet_identity(self, paths, name):
        rows = read_rows(self.spreadsheet_path)
        write_rows(
            self.spreadsheet_path,
            [row | {"identity": escape_formula(name)} if row["path"] in paths else row for row in rows],
        )

    @rule(data=st.data())
    def move_image(self, data):
        rows = self.read_catalogue().to_dict("records")
        row, target_row = (rows[data.draw(st.integers(0, len(rows) - 1))] for _ in range(2))
        if self.spreadsheet_path:
            self.set_spreadsheet_identity({row["path"]}, target_row["identity"])
        else:
            Path(row["file"]).rename(Path(target_row["file"]).with_name(f"moved {row['seed']}.jpg"))
        self.expected[row["seed"]] = target_row["identity"]

    @rule(data=st.data())
    def rename_individual(self, data):
        old_name = data.draw(st.sampled_from(sorted(set(self.expected.values()))))
        self.rename_count += 1
        new_name = f"Renamed {self.rename_count}"
        metadata = self.read_catalogue()
        rows = metadata[metadata["identity"] == old_name]
        if self.spreadsheet_path:
            self.set_spreadsheet_identity(set(rows["path"]), new_name)
        else:
            shutil.move(Path(rows["file"].iloc[0]).parent, self.catalogue_directory / new_name)
        self.expected = {seed: new_name if name == old_name else name for seed, name in self.expected.items()}

    @invariant()
    def check_catalogue_matches_model(self):
        metadata = self.read_catalogue()
        assert sorted(zip(metadata["seed"], metadata["identity"], strict=True)) == sorted(self.expected.items())
        for row in metadata[metadata["seed"].isin(self.enrolled_seeds)].to_dict("records"):
            assert row["extra:notes"] == f"seed {row['seed']}"
        assert (self.catalogue_directory / "metadata.csv").exists() == bool(self.spreadsheet_path)


@pytest.mark.parametrize("has_spreadsheet", [False, True], ids=["directory", "sheet"])
def test_no_sequence_loses_or_misnames_a_photo(has_spreadsheet, tmp_path):
    options = settings(
        max_examples=3,
        stateful_step_count=8,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: CatalogueMachine(tmp_path, has_spreadsheet), settings=options)
