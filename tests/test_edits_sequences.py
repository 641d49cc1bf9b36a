"""No sequence of edits and undos, and no kill, leaves a catalogue other than a simple model says."""

import os
import random
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import pytest
from edits_support import FORMATS, count_rows, create_catalogue, enrol_image, open_editor, read_user_files

from wildnb.data.images import inspect_images
from wildnb.utils.errors import UserError

NAMES = ["Imani", "imani", "Kito", "7", "007", "=1+1", "a/b", "CON", "Léa", 'x,"y";', "left", "NA", "'-3"]
KINDS = ["rename", "merge", "split", "move", "remove", "flank", "box", "enrol", "undo", "undo older"]
SEEDS = [0]


def read_state(path="herd"):
    "Return `count_rows` of the catalogue as any command reads it."
    editor = open_editor(path, inspect=False)
    return count_rows(inspect_images(editor.rows, editor.source.root, editor.workspace))


def make_edit(editor, kind, rng, step):
    "Make a random edit. Return it with the rows that the model loses and gains, or None if it is not valid."
    rows = editor.rows
    names, name, row = set(rows["identity"]), rng.choice(NAMES), rows.sample(1, random_state=step)
    individual, other, flank = row["identity"].item(), rng.choice(sorted(names)), rng.choice(["left", "right", ""])
    members, photos = rows[rows["identity"] == individual], row["photo_id"].tolist()
    if kind == "enrol":
        edit = enrol_image(editor, 100 + step, name, "known" if name in names else "new", flank=flank).edit
        added_rows = editor.rows[editor.rows["path"].str.contains(f"{100 + step}-")]
        return edit, Counter(), count_rows(added_rows.assign(identity=name, flank=flank, box=""))
    box = f"1 1 {2 + step % 13} {2 + step // 13}"
    is_valid, changed_rows, cells, call = {
        "rename": (
            name not in names,
            members,
            {"identity": name},
            lambda: editor.rename(individual, name, allow_similar=True),
        ),
        "merge": (other != individual, members, {"identity": other}, lambda: editor.merge(individual, other)),
        "split": (
            name not in names and len(members) > 1,
            row,
            {"identity": name},
            lambda: editor.split(individual, photos, name, allow_similar=True),
        ),
        "move": (other != individual, row, {"identity": other}, lambda: editor.move(photos, other)),
        "remove": (True, row, None, lambda: editor.remove(photos)),
        "flank": (flank != row["flank"].item(), row, {"flank": flank}, lambda: editor.set_flank(photos, flank)),
        "box": (True, row, {"box": box}, lambda: editor.set_box(photos[0], box)),
    }[kind]
    if not is_valid:
        with pytest.raises(UserError):
            call()
        return None
    return call(), count_rows(changed_rows), count_rows(changed_rows.assign(**cells)) if cells else Counter()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("catalogue_format", FORMATS)
def test_random_edits_and_undos_match_a_model(catalogue_format, seed):
    create_catalogue(catalogue_format)
    rng, editor, original_files = random.Random(f"{catalogue_format} {seed}"), open_editor(), read_user_files()
    original_state = state = count_rows(editor.rows)
    changes = {}
    for step, kind in enumerate(rng.sample(2 * KINDS, 2 * len(KINDS))):
        if kind.startswith("undo") and changes:
            edit_id = rng.choice(list(changes)) if kind == "undo older" else max(changes)
            try:
                open_editor(inspect=False).undo(edit_id) if rng.random() < 0.3 else editor.undo(edit_id)
            except UserError:
                assert edit_id != max(changes)
            else:
                lost_rows, gained_rows = changes.pop(edit_id)
                assert gained_rows <= state
                state = state - gained_rows + lost_rows
            editor.refresh()
        elif not kind.startswith("undo") and (result := make_edit(editor, kind, rng, step)):
            changes[result[0].id] = result[1:]
            state = state - result[1] + result[2]
        assert count_rows(editor.rows) == state, (step, kind)
        kept_rows, read_rows = (
            [
                {name: text for name, text in row.items() if text}
                for row in rows.sort_values("photo_id").to_dict("records")
            ]
            for rows in (editor.rows, open_editor().rows)
        )
        assert kept_rows == read_rows, (step, kind)
    assert [editor.undo().id for _ in changes] == sorted(changes, reverse=True)
    assert count_rows(editor.rows) == read_state() == original_state
    assert catalogue_format == "xlsx" or read_user_files() == original_files


@contextmanager
def copy_at_each_write(root, monkeypatch):
    "Yield a list that gets a copy of `root` before each write to it, which is what a kill there would leave."
    copies = []

    def copy_root():
        copies.append(Path(shutil.copytree(root, f"{root}-{len(copies)}")))

    def wrap(function):
        return lambda *arguments, **options: copy_root() or function(*arguments, **options)

    with monkeypatch.context() as context:
        context.setattr(Path, "replace", wrap(Path.replace))
        context.setattr(os, "fsync", lambda descriptor: copy_root())
        context.setattr(shutil, "rmtree", wrap(shutil.rmtree))
        yield copies


@pytest.mark.parametrize(
    ("catalogue_format", "kind"),
    [("directory", "merge"), ("directory", "undo"), ("flank first", "rename"), ("csv", "enrol"), ("wildbook", "enrol")],
)
def test_a_kill_at_any_point_leaves_the_edit_done_or_not_done(catalogue_format, kind, monkeypatch):
    root = create_catalogue(catalogue_format)
    editor = open_editor(inspect=False)
    enrol_image(editor, 50, "Imani", "known", box="1 1 9 9")
    editor.merge("Imani", "Kito") if kind == "undo" else None
    expected = [(read_state(), editor.list_edits())]
    with copy_at_each_write(root, monkeypatch) as copies:
        {
            "merge": lambda: editor.merge("Imani", "Kito"),
            "rename": lambda: editor.rename("Imani", "a/b"),
            "enrol": lambda: enrol_image(editor, 51, "Zuri"),
            "undo": editor.undo,
        }[kind]()
    expected.append((read_state(), editor.list_edits()))
    last_copy = [path for path in copies if list(path.glob(".*.staging/commit"))][-1]
    with copy_at_each_write(last_copy, monkeypatch) as recovery_copies:  # the recovery is killed too
        open_editor(last_copy).history.recover()
    outcomes = [expected.index((read_state(path), open_editor(path).list_edits())) for path in copies + recovery_copies]
    assert outcomes[: len(copies)] == sorted(outcomes[: len(copies)]) and outcomes[len(copies) - 1] == 1
    assert outcomes[0] == 0 and set(outcomes[len(copies) :]) == {0} and not list(Path().glob("*/.*.staging"))
