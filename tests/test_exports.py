"""Capture histories, Wildbook imports, AnimalCLEF submissions and plain sheets."""

from pathlib import Path

import pandas as pd
import pytest
from metadata_files import invoke_command, write_images, write_lines
from PIL import ExifTags, Image

from wildnb import Catalogue, capture_histories, read_dataset, wildbook_sheet
from wildnb.utils.errors import UserError


def write_catalogue(header, *rows):
    "Write `catalogue.csv`, and an image for each row whose path does not start with `missing`."
    write_images(*(row.split(",")[0] for row in rows if not row.startswith("missing")))
    return write_lines("catalogue.csv", header, *rows)


def run_export(kind, *options):
    output = invoke_command("export", kind, *options, "--out", "out.csv")
    return pd.read_csv("out.csv", dtype=str, keep_default_na=False), output


def get_histories(occasion="month"):
    "Return the rows of the command's histories, after checking that both ways in Python give the same."
    frame, _ = run_export("histories", "--catalogue", "catalogue.csv", "--occasion", occasion)
    for dataset in (read_dataset("catalogue.csv"), Catalogue("catalogue.csv").dataset):
        assert capture_histories(dataset, occasion).astype(str).equals(frame)
    return frame.filter(["identity", "species", "ch"]).to_numpy().tolist()


def test_histories_keep_empty_occasions_missing_files_and_queries():
    rows = ["0.jpg,A,2024-01-10,train", "missing.jpg,B,2024-02-10,train", "1.jpg,A,2024-06-10,test"]
    write_catalogue("path,identity,date,split", *rows, "2.jpg,B,2024-06-11,train", "3.jpg,,2025-01-01,test")
    assert get_histories() == [["A", "100001"], ["B", "010001"]]


def test_histories_separate_species_that_share_a_name():
    rows = [
        "0.jpg,F01,zebra,2024-01-05",
        "1.jpg,F01,nyala,2024-02-05",
        "2.jpg,M,Zebra,2024-01-05",
        "3.jpg,M,,2024-02-05",
    ]
    write_catalogue("path,identity,species,date", *rows)
    assert get_histories() == [["F01", "nyala", "01"], ["F01", "zebra", "10"], ["M", "Zebra", "11"]]
    write_catalogue("path,identity,species,date", *rows, "4.jpg,F01,,2024-03-01")
    with pytest.raises(UserError, match="no species for 4"):
        get_histories()


def test_histories_count_a_sighting_across_midnight_once():
    rows = ["0.jpg,A,12/29/2024 11:59:58 PM", "1.jpg,A,12/30/2024 12:00:02 AM", "2.jpg,B,1/6/2025 3:05:00 PM"]
    write_catalogue("path,identity,date", *rows)
    assert get_histories("week") == [["A", "100"], ["B", "001"]]
    assert list(capture_histories(read_dataset("catalogue.csv"), "week"))[1:4] == ["2024-W52", "2025-W01", "2025-W02"]


@pytest.mark.parametrize(("row", "reason"), [("1.jpg,A,2022", "only as 2022"), ("missing.jpg,A,", "no date")])
def test_histories_list_undated_photos_and_keep_the_rest(row, reason):
    write_catalogue("path,identity,date", "0.jpg,A,2024-01-10", row)
    assert get_histories("day") == [["A", "1"]]
    ((path, text),) = pd.read_csv("out-excluded.csv")[["path", "reason"]].to_numpy()
    assert path == row.split(",")[0] and reason in text
    write_catalogue("path,identity,date", row, "0.jpg,,")
    with pytest.raises(UserError, match=reason):
        get_histories("day")


@pytest.mark.parametrize(
    ("row", "message"), [("1.jpg,A,01/02/2024", "unclear"), ("1.jpg,A,1970-01-01", "reset camera")]
)
def test_histories_refuse_unusable_dates(row, message):
    write_catalogue("path,identity,date", "0.jpg,A,2024-01-10", row)
    with pytest.raises(UserError, match=message):
        get_histories("day")


def test_wildbook_export_is_one_directory_of_unique_names_without_locations():
    rows = ["A/1.jpg,A,2023-06-14,snow leopard", "B/1.jpg,B,2022,Panthera pardus fusca", "C/2.jpg,C,,", "é 3.tif,D,,"]
    write_catalogue("path,identity,date,species", *rows)
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = b"waterhole"
    write_images("A/1.jpg", exif=exif)
    frame, output = run_export("wildbook", "--catalogue", "catalogue.csv", "--species", "Lynx lynx")
    assert frame.filter(regex="year|month|genus|Epithet").to_numpy().tolist()[:3] == [
        ["2023", "6", "", ""],
        ["2022", "", "Panthera", "pardus"],
        ["", "", "Lynx", "lynx"],
    ]
    assert all(text in output for text in ("'snow leopard'", "a year", "a location"))
    names = frame["Encounter.mediaAsset0"]
    assert sorted(names) == sorted(path.name for path in Path("out-photos").glob("*.jpg")) and names[2] == "2.jpg"
    assert not any(b"waterhole" in path.read_bytes() for path in Path("out-photos").glob("*.jpg"))
    assert read_dataset("out.csv").get_column("identity").tolist() == list("ABCD")
    assert set(wildbook_sheet(read_dataset("catalogue.csv"), location="ridge")["Encounter.verbatimLocality"]) == {
        "ridge"
    }


def test_wildbook_export_keeps_wildbook_fields_except_coordinates():
    fields = ["mediaAsset0", "individualID", "sightingID", "year", "locationID", "decimalLatitude"]
    write_catalogue(
        ",".join(f"Encounter.{name}" for name in fields), "0.jpg,A,S1,2023,ridge,4.5", "1.jpg,A,S1,2023,ridge,4.5"
    )
    (row,) = wildbook_sheet(read_dataset("catalogue.csv")).to_dict("records")
    assert (row["Encounter.mediaAsset1"], row["Encounter.locationID"]) == ("1.jpg", "ridge") and 4.5 not in row.values()
    assert "Encounter.decimalLatitude" not in row


def test_animalclef_from_identify_and_from_cluster():
    rows = ["10,e1,L_a,0.9,0.1", "2,e2,L_a,0.1,0.8", "3,e2,L_a,0.1,0.8", "4,e3,,,", "5,e4,L_a,0.6,0.3"]
    rows = [f"images/Lynx/test/{index}.jpg,{row}" for index, row in enumerate(rows)]
    write_lines("identified/photos.csv", "path,image_id,encounter,identity,probability,new_probability", *rows)
    frame, _ = run_export("animalclef", "--results", "identified")
    assert frame["identity"].tolist() == ["L_a", *["new_individual"] * 3, "L_a"]
    frame, _ = run_export("animalclef", "--results", "identified", "--year", 2026)
    expected = [
        [image_id, f"cluster_Lynx_{label}"] for image_id, label in zip(["2", "3", "4", "5", "10"], "11200", strict=True)
    ]
    assert list(frame) == ["image_id", "cluster"] and frame.to_numpy().tolist() == expected

    rows = ["Lynx/train/0.jpg,a,0", "Lynx/test/1.jpg,a,1", "Lynx/test/2.jpg,a,2", "Turtle/test/3.jpg,a,3"]
    write_lines("clustered/catalogue.csv", "path,identity,image_id", *(f"../images/{row}" for row in rows))
    frame, _ = run_export("animalclef", "--results", "clustered")
    assert frame["cluster"].tolist() == ["cluster_Lynx_0", "cluster_Lynx_0", "cluster_Turtle_0"]


def test_a_plain_sheet_loses_no_row_or_column_and_an_edited_export_is_kept():
    write_catalogue("File,Individual,Notes", "0.jpg,A,shy", "missing.jpg,B,archived")
    frame, _ = run_export("sheet", "--catalogue", "catalogue.csv")
    assert frame.to_dict("list") == {
        "path": ["0.jpg", "missing.jpg"],
        "identity": ["A", "B"],
        "Notes": ["shy", "archived"],
    }
    write_lines("out.csv", "edited")
    with pytest.raises(UserError, match="was edited"):
        run_export("sheet", "--catalogue", "catalogue.csv")


@pytest.mark.parametrize(
    ("out", "message"), [("catalogue/A/0.jpg", "names a photo"), ("catalogue/metadata.csv", "catalogue's sheet")]
)
def test_an_export_cannot_alter_a_directory_catalogue(out, message):
    write_images("catalogue/A/0.jpg")
    with pytest.raises(UserError, match=message):
        invoke_command("export", "wildbook", "--catalogue", "catalogue", "--out", out)
