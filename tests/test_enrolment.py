"""Decisions are bound to content, enrolment loses nothing, and edited outputs are kept."""

import re
import shutil
import zipfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from enrolment_support import read_columns, read_rows, update_rows, write_image, write_lines, write_rows
from openpyxl.worksheet.table import Table
from PIL import Image
from support import REPOSITORY_ROOT

from wildnb import Catalogue, cluster, read_dataset, wildbook_sheet
from wildnb.data.demo import make_demo
from wildnb.utils.errors import UserError

POLYGON = "[0,0,14,0,14,10]"


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(autouse=True)
def catalogue(home, shared_home, monkeypatch):
    "A directory catalogue of A and B. The tests share a home, so each image's features are extracted once."
    monkeypatch.setenv("WILDNB_HOME", str(shared_home))
    write_image("catalogue/A/0.jpg", 0)
    write_image("catalogue/B/1.jpg", 1)
    write_image("card/0.jpg", 10)
    write_image("card/1.jpg", 11)
    return Catalogue("./catalogue", recipe="none")


def enrol_lines(catalogue_path, *lines, **options):
    return Catalogue(catalogue_path).enrol(write_lines("reviewed.csv", *lines), **options)


@pytest.mark.parametrize("variant", ["in place", "moved", "without ids", "without home", "photos.csv"])
def test_a_reused_card_is_refused_until_the_photo_is_found(catalogue, variant, monkeypatch, tmp_path):
    reviewed_bytes = Path("card/1.jpg").read_bytes()
    catalogue.identify("card", "results")
    source_name = "photos.csv" if variant == "photos.csv" else "decisions.csv"
    row = read_rows(f"results/{source_name}")[1] | {"decision": "known", "identity": "B"}
    if variant == "without ids":
        row = {name: row[name] for name in ("path", "decision", "identity")}
    if variant == "without home":
        monkeypatch.setenv("WILDNB_HOME", str(tmp_path / "other home"))
        catalogue = Catalogue("./catalogue")
    spreadsheet_path = write_rows("Downloads/mine.csv" if variant == "moved" else f"results/{source_name}", [row])
    Path("card").rename("archive")
    write_image("card/1.jpg", 12)
    with pytest.raises(UserError, match="changed since identify"):
        catalogue.enrol(spreadsheet_path)
    assert catalogue.enrol(spreadsheet_path, queries="archive").photos == 1
    assert [path.read_bytes() for path in Path("catalogue/B").glob("1-*")] == [reviewed_bytes]
    assert catalogue.enrol(spreadsheet_path).photos == 0


def test_a_copied_row_with_another_path_is_refused(catalogue):
    catalogue.identify("card", "results")
    row = read_rows("results/decisions.csv")[0] | {"decision": "known", "identity": "A", "path": "1.jpg"}
    with pytest.raises(UserError, match="belongs to another photo"):
        catalogue.enrol(write_rows("results/decisions.csv", [row]))


@pytest.mark.parametrize("catalogue_format", ["directory", "csv", "xlsx"])
def test_every_column_and_mask_outlives_the_card(catalogue, catalogue_format):
    if catalogue_format != "directory":
        frame = pd.DataFrame({"path": ["A/0.jpg", "B/1.jpg"], "identity": ["A", "B"], "date": "13/03/2023"})
        (frame.to_csv if catalogue_format == "csv" else frame.to_excel)(
            f"catalogue/metadata.{catalogue_format}", index=False
        )
    Image.new("L", (16, 12), 255).save("card/mask.png")
    write_lines(
        "card/metadata.csv",
        "path,mask,flank,date,camera,Notes,decision,filename",
        f'0.jpg,"{POLYGON}",L,03/25/2024,ridge,=limps,keep,x',
        "1.jpg,mask.png,,03/04/2024,007,,,",
    )
    sample_hashes = catalogue.identify("card", "results").photos["sample_hash"].tolist()
    spreadsheet_path = update_rows("results/decisions.csv", decision="known", identity="A", observer="Ada")
    assert catalogue.enrol(spreadsheet_path.rename("moved.csv")).photos == 2
    source_path = str(Path("card/0.jpg").absolute())
    shutil.rmtree("card")
    rows = read_dataset("catalogue").metadata.set_index("sample_hash").loc[sample_hashes]  # it covers the mask too
    assert rows[["flank", "camera"]].to_numpy().tolist() == [["left", "ridge"], ["", "007"]]
    assert pd.to_datetime(rows["date"]).dt.strftime("%m-%d").tolist() == ["03-25", "03-04"]
    extras = [f"extra:{name}" for name in ("Notes", "decision", "query_filename", "observer", "source_path")]
    assert rows[extras].iloc[0].tolist() == ["=limps", "keep", "x", "Ada", source_path]


def test_a_photo_below_the_sheet_is_copied_even_if_it_is_listed():
    write_lines("catalogue.csv", "path,identity,notes", "catalogue/A/0.jpg,A,", "card/0.jpg,,shy")
    enrol_lines("catalogue.csv", "path,decision,identity", "card/0.jpg,known,A", "card/1.jpg,new,C")
    expected = read_columns("catalogue.csv", "image_hash", "identity", "extra:notes")
    write_image("card/0.jpg", 12)
    write_image("card/1.jpg", 13)
    assert read_columns("catalogue.csv", "image_hash", "identity", "extra:notes") == expected
    assert [row["notes"] for row in read_rows("catalogue.csv")] == ["", "shy", ""]


def test_encounter_ids_stay_apart_across_cards_and_together_across_batches():
    write_lines("catalogue/metadata.csv", "path,identity,encounter", "A/0.jpg,A,1")
    header = "path,encounter,decision,identity"
    enrol_lines("./catalogue", header, "card/0.jpg,1,known,A")
    assert enrol_lines("./catalogue", header, "card/0.jpg,1,known,A", "card/1.jpg,1,known,A").photos == 1
    write_image("card/0.jpg", 12)
    assert [enrol_lines("./catalogue", header, "card/0.jpg,1,known,A").photos for _ in range(2)] == [1, 0]
    assert read_dataset("catalogue").sequence_ids.tolist() == [0, 1, 1, 2]


def test_a_name_that_a_spreadsheet_turned_into_a_number(catalogue):
    Path("catalogue/A").rename("catalogue/007")
    enrol_lines("./catalogue", "path,decision,identity", "card/0.jpg,known,7")
    assert read_columns("catalogue", "identity") == [("007",), ("007",), ("B",)]


def test_a_predicted_species_does_not_split_an_individual():
    write_lines("catalogue/metadata.csv", "path,identity,species", "A/0.jpg,A,Lynx lynx")
    enrol_lines("./catalogue", "path,decision,identity,species", "card/0.jpg,known,A,cat", "card/1.jpg,new,A,Seal")
    assert read_columns("catalogue", "species", "extra:query_species") == [
        ("Lynx lynx", ""),
        ("Lynx lynx", "cat"),
        ("Seal", ""),
    ]
    with pytest.raises(UserError, match="several species"):
        enrol_lines("./catalogue", "path,decision,identity", "catalogue/B/1.jpg,known,A")


def test_an_unreviewed_new_is_skipped(catalogue):
    lines = ["path,decision,identity,probability", "card/0.jpg,new,,0.9", "card/1.jpg,new,Spot,0.9"]
    result = enrol_lines("./catalogue", *lines)
    assert (result.photos, result.unreviewed_count) == (1, 1) and "--accept-new" in str(result)
    assert [catalogue.enrol("reviewed.csv", accept_new=True).individuals for _ in range(2)] == [1, 0]


def test_a_wildbook_sheet_gets_one_row_of_its_own_fields():
    write_image("wildbook/a.jpg", 0)
    header = "Encounter.mediaAsset0,MarkedIndividual.individualID,Encounter.year,Encounter.genus"
    write_lines("wildbook/metadata.csv", f"{header},Encounter.specificEpithet", "a.jpg,L1,2023,Lynx,lynx")
    lines = ["path,encounter,decision,identity,date,box", "card/0.jpg,e9,known,L1,3.2.2024,"]
    for expected_count in (2, 0):
        assert enrol_lines("./wildbook", *lines, "card/1.jpg,e9,known,L1,3.2.2024,1 1 9 9").photos == expected_count
    _, row = read_rows("wildbook/metadata.csv")
    assert all(re.match(r"(Encounter|MarkedIndividual)\.", name) for name in row)
    assert [row[f"Encounter.{name}"] for name in ("year", "month", "day", "genus")] == ["2024", "2", "3", "Lynx"]
    assert "/" not in row["Encounter.mediaAsset1"] and read_dataset("wildbook").get_column("box").tolist() == [
        "",
        "",
        "1 1 9 9",
    ]
    assert wildbook_sheet(read_dataset("wildbook"))["Encounter.year"].tolist() == [2023, 2024]


def test_a_workbook_keeps_values_dropdowns_tables_and_merged_cells():
    workbook = openpyxl.Workbook()
    for row in [["path", "identity", "age"], ["A/0.jpg", None, "=3+4"], ["B/1.jpg"]]:
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B3")
    workbook.active.add_table(Table(displayName="Photos", ref="A1:C3"))
    workbook.active["Z1048576"].number_format = "0.0"
    workbook.create_sheet("Names").append(["A", "B"])
    workbook.save("plain.xlsx")
    extension = b'<extLst><ext uri="dropdown"><f xmlns="urn:x">Names!$A$1:$B$1</f></ext></extLst></worksheet>'
    with zipfile.ZipFile("plain.xlsx") as source, zipfile.ZipFile("catalogue/metadata.xlsx", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name.endswith("worksheets/sheet1.xml"):
                content = re.sub(rb"<v ?/>|<v></v>", b"<v>7</v>", content).replace(b"</worksheet>", extension)
            target.writestr(name, content)
    result = enrol_lines("./catalogue", "path,decision,identity", "catalogue/B/1.jpg,new,007", "card/0.jpg,known,007")
    assert read_dataset("catalogue").metadata[["identity", "extra:age"]].to_numpy().tolist() == [
        ["", "7"],
        ["", ""],
        ["007", ""],
        ["007", ""],
    ]
    with zipfile.ZipFile("catalogue/metadata.xlsx") as after, zipfile.ZipFile(result.previous) as before:
        assert extension in after.read("xl/worksheets/sheet1.xml") and b"B2:B3" in after.read(
            "xl/worksheets/sheet1.xml"
        )
        assert b'ref="A1:D5"' in after.read("xl/tables/table1.xml")
        assert after.read("xl/worksheets/sheet2.xml") == before.read("xl/worksheets/sheet2.xml")


def test_a_read_only_or_open_catalogue_gets_a_message():
    spreadsheet_path = write_lines("catalogue/metadata.csv", "path,identity", "A/0.jpg,A")
    Path("catalogue/.~lock.metadata.csv#").touch()
    with pytest.raises(UserError, match="open in a spreadsheet"):
        enrol_lines("./catalogue", "path,decision,identity", "card/0.jpg,known,A")
    spreadsheet_path.chmod(0o444)
    with pytest.raises(UserError, match="read-only"):
        enrol_lines("./catalogue", "path,decision,identity", "card/0.jpg,known,A")


def test_any_name_stays_a_name_in_a_directory():
    names = ["../x", "a/b", "CON", "a", "Rex.", "left", "#recycle", ".hidden", "metadata.csv", "é" * 200, "Spot"]
    lines = [f"{write_image(f'card/{seed}.jpg', 20 + seed)},new,{name},right" for seed, name in enumerate(names)]
    enrol_lines("./catalogue", "path,decision,identity,flank", *lines, allow_similar=True)
    expected = [("A", ""), ("B", ""), *((name, "right") for name in names)]
    assert read_columns("catalogue", "identity", "flank") == sorted(expected) and list(
        Path("catalogue/Spot/right").iterdir()
    )
    assert len({path.name.casefold() for path in Path("catalogue").glob("*/")}) == len(expected)


def test_two_boxes_follow_their_files():
    write_image("card/0.jpg", 0)  # the catalogue has this photo, whole, as A
    lines = ["card/0.jpg,known,B,0 0 8 12", "card/0.jpg,new,C,8 0 8 12"]
    enrol_lines("./catalogue", "path,decision,identity,box", *lines)
    next(Path("catalogue/B").glob("0-*")).rename("catalogue/B/renamed.jpg")
    Path("catalogue/C").rename("catalogue/D")
    assert read_columns("catalogue", "identity", "box") == [("A", ""), ("B", ""), ("B", "0 0 8 12"), ("D", "8 0 8 12")]


def test_flank_first_system_directories_and_unread_media():
    for seed, path in enumerate(["Left/A/0.jpg", "right/A/1.jfif", "Left/A/@eaDir/x.jpg", "$RECYCLE.BIN/2.jpg"]):
        write_image(f"flanks/{path}", seed)
    enrol_lines("./flanks", "path,decision,identity,flank", "card/0.jpg,new,C,left", "card/1.jpg,known,A,")
    assert read_columns("flanks", "identity", "flank") == [("A", ""), ("A", "left"), ("A", "right"), ("C", "left")]
    assert Path("flanks/Left/C").is_dir()
    for name in ("2.CR2", "3.cr2", "4.MP4"):
        Path("catalogue/A", name).touch()
    problems = read_dataset("catalogue").unreadable["problem"]
    assert [problem.partition(" in all")[0] for problem in problems] == ["2 .CR2 files"] * 2 + ["1 .MP4 file"]
    Path("catalogue/A", *"a" * 101).mkdir(parents=True)
    with pytest.raises(UserError, match="catalogue/A has over 100 levels"):
        read_dataset("catalogue")


def test_queries_and_outputs_in_the_catalogue_are_no_individuals(catalogue):
    Path("card").rename("catalogue/to sort")
    write_lines("catalogue/to sort/metadata.csv", "path,identity", "0.jpg,A", "1.jpg,B")
    assert set(catalogue.identify("catalogue/to sort", "catalogue/results").matches["identity"]) == {"A", "B"}
    Path("catalogue/results").rename("catalogue/march")
    assert read_columns("catalogue", "identity") == [("A",), ("B",)]
    assert catalogue.enrol(update_rows("catalogue/march/decisions.csv", decision="known", identity="A")).photos == 2
    catalogue.identify("catalogue/A")
    assert read_columns("catalogue", "identity") == [("A",)] * 3 + [("B",)]


def test_edited_outputs_are_never_overwritten(catalogue):
    for _ in range(2):
        catalogue.identify("card", "results")
    edited_bytes = update_rows("results/decisions.csv", decision="known", identity="B").read_bytes()
    with pytest.raises(UserError, match=r"decisions\.csv was edited"):
        catalogue.identify("card", "results")
    catalogue.enrol("results/decisions.csv")
    catalogue.identify("card", "results")
    assert [path.read_bytes() for path in Path("results").glob("*.before-*")] == [edited_bytes]

    catalogue.audit("audited")
    for path, rerun in [
        ("audited/audit.csv", lambda: catalogue.audit("audited")),
        (make_demo(Path("demo"), 1, 1) / "metadata.csv", lambda: make_demo(Path("demo"), 1, 1)),
    ]:
        write_lines(path, "corrected")
        with pytest.raises(UserError, match="was edited"):
            rerun()


def test_pages_of_a_dataframe_hold_no_absolute_path(tmp_path):
    metadata = pd.DataFrame(
        {"path": ["catalogue/A/0.jpg", Path("catalogue/B/1.jpg"), "card/1.jpg"], "identity": [1, 2, None]}
    )
    catalogue = Catalogue(metadata, recipe="none")
    queries = pd.DataFrame({"path": ["card/0.jpg", "card/1.jpg"], "mask": [None, "lost/mask.png"], "gps": "51.5N"})
    assert set(catalogue.identify(queries, "results").matches["identity"]) == {"1", "2"}
    catalogue.audit("audited")
    write_lines("all.csv", "path,mask", f"{tmp_path}/card/0.jpg,", f"{tmp_path}/card/1.jpg,{tmp_path}/lost.png")
    cluster("all.csv", "clustered", recipe="none")
    for directory in ("results", "audited", "clustered"):
        assert not re.search(rf"{tmp_path.parent.name}|51\.5N", Path(directory, "report.html").read_text())
    with pytest.raises(UserError, match="DataFrame"):
        catalogue.enrol("results/decisions.csv")


@pytest.fixture
def released_directory(tmp_path):
    "A directory that 0.4.0 enrolled into, two cards and their results. The pages are cut down to their data."
    root = Path(shutil.copytree(REPOSITORY_ROOT / "tests/stored/enrolment-0.4.0", tmp_path / "released"))
    for path in root.glob("*-results/*"):
        path.write_text(path.read_text().replace("ROOT", root.as_posix()))
    return root


def test_a_directory_that_the_release_enrolled_into_sees_later_changes(released_directory):
    expected = [("A", "", ""), ("A", "", "dawn"), ("A", "left", ""), ("B", "", "")]
    assert read_columns(released_directory / "herd", "identity", "flank", "encounter") == expected
    write_image(released_directory / "herd/C/c.jpg", 30)
    (released_directory / "herd/A").rename(released_directory / "herd/Spot")
    enrol_lines(released_directory / "herd", "path,decision,identity", "card/0.jpg,known,C")
    assert read_columns(released_directory / "herd", "identity") == [
        ("B",),
        ("C",),
        ("C",),
        ("Spot",),
        ("Spot",),
        ("Spot",),
    ]


@pytest.mark.parametrize("name", ["card", "survey", "downloaded"])
def test_results_of_the_release_are_bound_to_content(released_directory, name):
    directory_name = name.replace("downloaded", "card")
    spreadsheet_path = update_rows(
        released_directory / f"{directory_name}-results/decisions.csv", decision="known", identity="B"
    )
    if name == "downloaded":
        columns = ["path", "encounter", "file", "box"]
        rows = [
            {column: row[column] for column in columns} for row in read_rows(spreadsheet_path.with_name("photos.csv"))
        ]
        spreadsheet_path = update_rows(write_rows("Downloads/reviewed.csv", rows), decision="known", identity="B")
    shutil.copytree(query_directory := released_directory / directory_name, "archive")
    for seed, path in enumerate(query_directory.glob("*.jpg")):
        write_image(path, 40 + seed)
    with pytest.raises(UserError, match="changed since identify"):
        Catalogue("./catalogue").enrol(spreadsheet_path)
    shutil.copytree("archive", query_directory, dirs_exist_ok=True)
    assert Catalogue("./catalogue").enrol(spreadsheet_path).photos == len(read_rows(spreadsheet_path))
    if name == "survey":
        assert read_columns("catalogue", "extra:notes", "mask")[-1] == ("limps", POLYGON)
