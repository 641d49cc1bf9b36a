"""The same small catalogue in each writable format."""

from collections import Counter
from pathlib import Path

import pandas as pd
from enrolment_support import write_image, write_lines
from metadata_files import create_workbook

from wildnb.catalogue.edits import CatalogueEditor, resolve_catalogue
from wildnb.catalogue.enrolment import enrol_answers
from wildnb.utils.settings import load_workspace

FORMATS = ["directory", "flank first", "csv", "xlsx", "wildbook"]
# The identity, flank, file name and seed of each photo. Two animals are in one photo, and file names repeat.
PHOTOS = [("Imani", "left", "a.jpg", 0), ("Imani", "left", "b.jpg", 1), ("Imani", "", "c.jpg", 2)]
PHOTOS += [("Kito", "left", "a.jpg", 3), ("Kito", "", "c.jpg", 2), ("007", "right", "d.jpg", 4)]


def create_catalogue(catalogue_format, root="herd"):
    "Write `PHOTOS` below `root`, and return it."
    root, rows = Path(root).absolute(), []
    for identity, flank, name, seed in PHOTOS:
        parts = {"directory": [identity, flank], "flank first": [flank.title(), identity]}.get(catalogue_format)
        path = Path(*parts, name) if parts else Path(f"{seed}{name}")
        write_image(root / path, seed)
        rows.append([str(path), identity, flank[:1].upper(), f"note; {seed}"])
    if catalogue_format == "csv":
        lines = ["\ufeffSurvey", "File;Individual;Side;Notes", *(f'{p};"{i}";{f};"{n}"' for p, i, f, n in rows)]
        (root / "metadata.csv").write_bytes("\r\n".join(lines).encode())
    elif catalogue_format == "xlsx":
        create_workbook(Photos=[["File", "Individual", "Side", "Notes"], *rows]).save(root / "metadata.xlsx")
    elif catalogue_format == "wildbook":
        header = "Encounter.mediaAsset0,Encounter.mediaAsset1,Encounter.mediaAsset2,MarkedIndividual.individualID"
        lines = ["0a.jpg,1b.jpg,2c.jpg,Imani,2023", "3a.jpg,2c.jpg,,Kito,2024", "4d.jpg,,,007,2024"]
        write_lines(root / "metadata.csv", f"{header},Encounter.year", *lines)
    return root


def open_editor(path="herd", inspect=True):
    workspace = load_workspace()
    return CatalogueEditor(resolve_catalogue(Path(path).absolute(), workspace), workspace, inspect)


def count_rows(rows):
    "Return the multiset of (image hash, identity, flank, box) of the inspected `rows`, which must be readable."
    assert (rows["problem"] == "").all(), rows["problem"].tolist()
    return Counter(map(tuple, rows[["image_hash", "identity", "flank", "box"]].to_numpy()))


def read_user_files(root="herd"):
    "Return the content of each file below `root` that is not wildnb's own."
    paths = (path for path in Path(root).rglob("*") if path.is_file())
    return {name: path.read_bytes() for path in paths if "wildnb" not in (name := path.relative_to(root).as_posix())}


def enrol_image(editor, seed, identity, decision="new", **cells):
    answer = {"file": str(write_image(f"card/{seed}.jpg", seed)), "decision": decision, "identity": identity}
    return enrol_answers(editor, pd.DataFrame([answer | cells]), allow_similar=True)
