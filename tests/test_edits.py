"""Edits keep the user's files and formatting, respect changes made elsewhere, and can be undone."""

import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from edits_support import FORMATS, create_catalogue, enrol_image, open_editor, read_user_files
from enrolment_support import read_columns, read_rows, write_image, write_lines, write_rows
from metadata_files import create_workbook, invoke_command
from support import REPOSITORY_ROOT

from wildnb import Catalogue, read_dataset
from wildnb.catalogue.names import NameConflictError
from wildnb.data import history
from wildnb.data.timestamps import infer_capture_times
from wildnb.utils.errors import UserError


def count_identities(path="herd"):
    return open_editor(path, inspect=False).rows["individual"].value_counts().to_dict()


def run_edit(command, *arguments):
    return invoke_command(command, "--catalogue", "herd", *arguments)


def test_the_commands():
    create_catalogue("directory")
    original_files = read_user_files()
    assert "no edit" in run_edit("history") and "Imani\t3 photos" in run_edit("list")
    assert run_edit("rename", "imani", "Zuri") == "Edit 1: Renamed Imani to Zuri.\n"
    run_edit("split", "Zuri", "c.jpg", "--name", "Cub")
    run_edit("move", "herd/Zuri/left/b.jpg", "--to", "Asha", "--new")
    run_edit("merge", "Zuri", "Cub", "--into", "Kito")
    run_edit("set-flank", "b.jpg", "--flank", "right")
    run_edit("set-box", "b.jpg", "--box", "1 1 8 8")
    run_edit("remove", "--individual", "007")
    assert run_edit("list", "Asha") == "Asha/right/b.jpg#1 1 8 8\n" and count_identities() == {"Kito": 4, "Asha": 1}
    assert Path("herd/wildnb-removed/007/right/d.jpg").read_bytes() == original_files["007/right/d.jpg"]
    for arguments, message in [
        (["rename", "Asha", "Kito"], "exists already.*merge"),
        (["rename", "Asha", " kíto"], "like the existing name 'Kito'"),
        (["rename", "Asha", "Unknown"], "has no name"),
        (["rename", "Ahsa", "X"], "Did you mean 'Asha'"),
        (["move", "b.jpg", "--to", "Nobody"], "--new"),
        (["move", "Kito/left/z.jpg", "--to", "Asha"], "no photo"),
        (["move", "b.jpg", "--to", "Asha"], "nothing was changed"),
        (["split", "Asha", "b.jpg", "--name", "X"], "all the photos"),
        (["set-box", "b.jpg", "--box", "100 100 5 5"], "covers nothing"),
        (["undo", "1"], "Undo them first:\n  Edit 4"),
        (["undo", "99"], "does not exist"),
    ]:
        with pytest.raises(UserError, match=message):
            run_edit(*arguments)
    for _ in range(7):
        run_edit("undo")
    assert read_user_files() == original_files and run_edit("history").count("(undone)") == 7
    with pytest.raises(UserError, match="no edit to undo"):
        run_edit("undo")


def test_the_methods_and_an_older_undo():
    catalogue = Catalogue(create_catalogue("csv"))
    first_edit = catalogue.rename("Imani", "imani")
    with pytest.raises(UserError, match=r"fits 2 rows|Give one of"):
        catalogue.remove("2C.JPG")
    catalogue.move("4d.jpg", "Kito")
    assert catalogue.undo(first_edit.id).is_undone and count_identities() == {"Imani": 3, "Kito": 3}
    assert catalogue.history()[["kind", "is_undone"]].to_numpy().tolist() == [["move", False], ["rename", True]]
    catalogue.set_flank(["2c.jpg#2"], "right")
    assert b'2c.jpg;"Kito";R;"note; 2"\r\n' in Path("herd/metadata.csv").read_bytes()


def test_other_files_and_subdirectories_follow_their_individual():
    create_catalogue("directory")
    write_image("herd/Imani/Station04/e.jpg", 5)
    write_image("herd/Kito/Station04/E.JPG", 6)
    for name in ("notes.txt", "Station04/e.xmp"):
        write_lines(f"herd/Imani/{name}", name)
    original_files, editor = read_user_files(), open_editor()
    editor.rename("Imani", "Zuri")
    editor.merge("Zuri", "Kito")
    assert {"Kito/notes.txt", "Kito/Station04/e (2).jpg", "Kito/Station04/e (2).xmp"} <= read_user_files().keys()
    assert sorted(path.name for path in Path("herd").glob("[!.]*/")) == ["007", "Kito"]
    assert editor.history.get_renames(0) == {"Imani": "Kito", "Zuri": "Kito"}
    editor.undo(), editor.undo()
    assert read_user_files() == original_files


def test_a_change_of_case_where_both_names_are_one_directory():
    (create_catalogue("directory") / "imani").symlink_to("Imani")  # as a case-insensitive file system resolves it
    assert history._check_moves(Path("herd"), [("Imani", "imani")]) == [
        ("Imani", "Imani.renaming"),
        ("Imani.renaming", "imani"),
    ]


def test_two_species_share_a_name():
    for seed in range(4):
        write_image(f"herd/{seed}.jpg", seed)
    write_lines(
        "herd/metadata.csv", "path,identity,species", "0.jpg,F1,Lynx", "1.jpg,F1,Seal", "2.jpg,F2,Seal", "3.jpg,F2,"
    )
    editor = open_editor()
    with pytest.raises(UserError, match=r"Did you mean 'F1 \(lynx\)' or|Did you mean 'F1 \(seal\)' or"):
        editor.rename("F1", "X")
    with pytest.raises(UserError, match="different species"):
        editor.merge("F1 (lynx)", "F2")
    with pytest.raises(NameConflictError, match="exists already"):
        editor.rename("F1 (seal)", "F2", allow_similar=True)
    editor.move("3.jpg", "F1 (seal)")
    enrol_image(editor, 9, "F1 (lynx)", "known")
    assert count_identities() == {"F1 (lynx)": 2, "F1 (seal)": 2, "F2": 1}
    editor.rename("F1 (lynx)", "Tufty")
    assert editor.history.get_renames(0) == {"F1 (lynx)": "Tufty", "F1 (seal)": "F1"}


def test_a_sheet_that_was_changed_meanwhile_keeps_the_change(monkeypatch):
    create_catalogue("csv")
    path = write_lines("herd/metadata.csv", "path,identity", "0a.jpg,A", "1b.jpg,A", "2c.jpg,B")
    editor = open_editor()
    editor.rename("A", "C")
    write_lines(path, "notes,identity,path", "x,B,2c.jpg", "y,C,1b.jpg", ",C,0a.jpg", "later,C,3a.jpg")
    editor.undo()
    assert path.read_text() == "notes,identity,path\nx,B,2c.jpg\ny,A,1b.jpg\n,A,0a.jpg\nlater,A,3a.jpg\n"
    editor.move("0a.jpg", "B")
    path.write_text(text := path.read_text().replace(",B,0a", ",D,0a"))
    with pytest.raises(UserError, match=r"'0a\.jpg'.*was changed or deleted outside"):
        editor.undo()
    (lock_path := path.with_name("~$metadata.csv")).touch()
    with pytest.raises(UserError, match="open in a spreadsheet"):
        editor.rename("A", "E")
    lock_path.unlink()
    monkeypatch.setattr(history.os, "fsync", lambda descriptor: path.write_text(text + "z,F,4d.jpg\n"))
    with pytest.raises(UserError, match="saved by another program"):
        enrol_image(editor, 9, "E")
    assert path.read_text() == text + "z,F,4d.jpg\n" and not Path("herd/enrolled").exists()
    assert len(editor.list_edits()) == 2 and "F" in set(editor.refresh()["identity"])


def test_a_workbook_keeps_its_styles_formulas_and_merged_cells():
    create_catalogue("directory")
    rows = [["path", "identity"], ["007/right/d.jpg", "A"], ["Imani/c.jpg"], ["Imani/left/a.jpg", "B", "=1+1"]]
    workbook = create_workbook(First=rows, Second=[["identity", "path"], ["B", "Kito/left/a.jpg"]])
    workbook["First"].merge_cells("B2:B3")
    workbook["First"]["B4"].font = openpyxl.styles.Font(bold=True)
    workbook.save("herd/metadata.xlsx")
    editor = open_editor()
    with pytest.raises(UserError, match=r"row 3: .* is merged"):
        editor.move("Imani/c.jpg", "B")
    editor.rename("A", "007"), editor.rename("B", "=B")
    assert count_identities() == {"007": 2, "=B": 2}
    workbook = openpyxl.load_workbook("herd/metadata.xlsx")
    worksheet = workbook["First"]
    assert worksheet["B4"].font.bold and worksheet["C4"].value == "=1+1" and str(worksheet.merged_cells) == "B2:B3"
    worksheet["B4"].data_type = "s"
    workbook["Second"]["A2"] = '="=" & "B"'
    workbook["Second"].append(["Z", "Kito/c.jpg"])
    workbook.save("herd/metadata.xlsx")
    editor.undo(1)
    assert count_identities() == {"A": 2, "=B": 1, "Z": 1}


def test_a_wildbook_row_is_divided():
    create_catalogue("wildbook")
    open_editor().split("Imani", "0a.jpg", "Cub")
    rows = [list(row.values()) for row in read_rows("herd/metadata.csv")]
    assert [rows[0], rows[-1]] == [["1b.jpg", "2c.jpg", "", "Imani", "2023"], ["0a.jpg", "", "", "Cub", "2023"]]


def test_a_catalogue_that_the_first_release_enrolled_into():
    shutil.copytree(REPOSITORY_ROOT / "tests/stored/enrolment-0.4.0/herd", "herd")
    write_image("herd/C/c.jpg", 30)
    Path("herd/A").rename("herd/Spot")
    editor = open_editor()
    editor.move("a0.jpg", "C"), editor.rename("B", "D")
    assert count_identities() == {"Spot": 2, "C": 2, "D": 1}
    editor.undo(), editor.undo()
    assert count_identities() == {"Spot": 3, "B": 1, "C": 1}


@pytest.mark.parametrize("name", ["directory", "sheet"])
def test_a_stored_history_opens_where_it_is_copied(name):
    shutil.copytree(REPOSITORY_ROOT / "tests/stored/history-1" / name, "herd")
    editor = open_editor()
    assert [edit.kind for edit in editor.list_edits()] == ["remove", "rename", "enrol"]
    assert count_identities() == {"a/b": 2} and len(editor.history.read_answers()) == 1
    assert [editor.undo().id for _ in range(3)] == [3, 2, 1] and count_identities() == {"A": 1, "B": 1}
    with closing(sqlite3.connect(editor.history.path)) as connection:
        connection.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="Upgrade wildnb"):
        editor.rename("A", "C")
    editor.history.path.write_bytes(b"damaged" * 100)
    with pytest.raises(UserError, match="move it away"):
        editor.rename("A", "C")
    assert count_identities() == {"A": 1, "B": 1}


@pytest.mark.parametrize("catalogue_format", ["directory", "csv"])
def test_an_edit_opens_no_image_and_stores_only_its_rows(catalogue_format, monkeypatch):
    rows = [{"path": f"{index // 2}/{index}.jpg", "identity": index // 2} for index in range(600)]
    for row in rows:
        write_lines(f"herd/{row['path']}")
    write_rows("herd/metadata.csv", rows) if catalogue_format == "csv" else None
    editor = open_editor(inspect=False)
    monkeypatch.setattr("wildnb.data.images.open_image", None)
    editor.rows, monkeypatch.setattr(type(editor.source), "read_metadata", None)
    editor.merge("1", "2"), editor.remove("0/0.jpg"), editor.undo(), editor.rename("2", "x")
    assert len(editor.refresh()) == 600 and len(str(editor.history.read_details(1))) < 3000


def test_concurrent_edits_are_all_applied():
    create_catalogue("csv")
    script = """
import sys
from wildnb.cli.main import cli
for number in range(6):
    cli(["set-box", "--catalogue", "herd", "4d.jpg", "--box", f"0 0 9 {number + 3}"], standalone_mode=False)
    print(flush=True)
assert "torch" not in sys.modules
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()

        def rename_repeatedly(name):
            editor = open_editor(inspect=False)
            for number in range(4):
                editor.rename(name + "x" * number, name + "x" * (number + 1))

        with ThreadPoolExecutor() as executor:
            list(executor.map(rename_repeatedly, ["Imani", "Kito"]))
        process.communicate()
    assert not process.returncode and len(open_editor().list_edits()) == 14
    assert count_identities() == {"Imanixxxx": 3, "Kitoxxxx": 2, "007": 1} and ("0 0 9 8",) in read_columns(
        "herd", "box"
    )


def enrol_lines(*lines, name="reviewed.csv", **options):
    "Enrol decisions whose paths are seeds."
    cells = [line.split(",", 1) for line in lines]
    rows = [f"{write_image(f'card/{seed}.jpg', int(seed))},{answer}" for seed, answer in cells]
    return Catalogue("./herd").enrol(write_lines(name, "path,decision,identity", *rows), **options)


@pytest.mark.parametrize("catalogue_format", sorted({*FORMATS} - {"flank first"}))
def test_enrolling_again_applies_changed_answers_and_keeps_later_edits(catalogue_format):
    catalogue = Catalogue(create_catalogue(catalogue_format))
    lines = ["10,known,Imani", "11,new,Spot", "12,new,Spot", "13,known,Kito"]
    enrol_lines(*lines, name="first.csv"), enrol_lines("14,known,Spot", name="later.csv")
    lines = ["10,known,Kito", "11,new,Spotty", "12,new,Spotty", "13,unidentifiable,"]
    assert enrol_lines(*lines).changed_count == 5
    assert count_identities() == (expected := {"Imani": 3, "Kito": 3, "Spotty": 3, "007": 1})
    assert catalogue.enrol("first.csv").kept_count == 2 and count_identities() == expected
    catalogue.rename("Spotty", "Zuri"), catalogue.merge("Kito", "007")
    assert not enrol_lines(*lines).edit
    assert enrol_lines("10,known,Imani", *lines[1:], "15,new,Spotty").photos == 1
    assert count_identities() == {"Imani": 4, "Zuri": 4, "007": 3}


def test_enrolment_asks_about_similar_names_and_is_undone_without_losing_a_photo():
    create_catalogue("directory")
    with pytest.raises(NameConflictError, match="row 2: 'imani' is like the existing name 'Imani'"):
        enrol_lines("10,new,imani")
    with pytest.raises(UserError, match=r"already '007'.*--overwrite"):
        enrol_lines("4,known,Kito")
    assert enrol_lines("10,known,imani", "4,known,Kito", overwrite=True).photos == 1
    assert count_identities() == {"Imani": 4, "Kito": 3}
    Catalogue("./herd").undo()
    assert [path.read_bytes() for path in Path("herd/wildnb-removed").rglob("*.jpg")] == [
        Path("card/10.jpg").read_bytes()
    ]
    assert enrol_lines("10,known,imani").photos == 1


@pytest.mark.parametrize("path", ["herd", "herd/cats.csv", "herd/cats.xlsx"])
def test_a_first_catalogue_keeps_stations_and_dates(path):
    names = ["Station01/IMG_20240313_102030.jpg", "Station02/x.jpg", "Station02/empty.jpg"]
    for seed, name in enumerate(names):
        write_image(f"raw/{name}", seed)
    lines = [f"../raw/{name},{identity}" for name, identity in zip(names, ["animal-1", "animal-2", ""], strict=True)]
    write_lines("clustered/catalogue.csv", "path,identity", *lines)
    with pytest.raises(UserError, match="is not there"):
        Catalogue(path).enrol(write_lines("known.csv", "path,decision,identity", f"raw/{names[0]},known,A"))
    assert not Path("herd").exists()
    assert "2 photos and 2 new" in invoke_command("enrol", "--catalogue", path, "--decisions", "clustered")
    shutil.rmtree("raw")
    Catalogue(path).merge("animal-2", "animal-1")
    dataset = read_dataset(path)
    assert sorted(dataset.station_names) == ["Station01", "Station02"]
    assert sorted(infer_capture_times(dataset.metadata)["date_text"]) == ["", "2024-03-13 10:20:30"]


def test_answers_in_memory_with_a_drawn_box_and_a_stated_station():
    write_image("herd/0.jpg", 0)
    write_lines("herd/metadata.csv", "path,identity,Site", "0.jpg,A,ridge")
    editor, cells = open_editor(), {"sample_hash": "ab" * 8, "station": "river", "extra:Station": "river"}
    assert not enrol_image(editor, 1, "", "unidentifiable", **cells).edit
    enrol_image(editor, 1, "B", flank="left", box="0 0 8 12", **cells)
    assert enrol_image(editor, 1, "A", "known", flank="right", box="1 0 8 12", **cells).changed_count == 1
    assert not enrol_image(editor, 1, "A", "known", flank="right", box="1 0 8 12", **cells).edit
    enrol_image(editor, 1, "C", box="8 0 8 12")
    assert read_columns("herd", "identity", "flank", "box", "station") == [
        ("A", "", "", "ridge"),
        ("A", "right", "1 0 8 12", "river"),
        ("C", "", "8 0 8 12", ""),
    ]
    answers = pd.DataFrame([{"path": "card/1.jpg", "decision": "no_animal", "identity": ""} | cells])
    assert Catalogue("./herd").enrol(answers.assign(image_hash=editor.rows["image_hash"][1])).changed_count == 1
    assert count_identities() == {"A": 1, "C": 1}
