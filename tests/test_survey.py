"""Sightings, deployments, and the files for MARK, RMark and secr."""

import json
import math
import os
import re
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from metadata_files import create_workbook, invoke_command, write_images, write_lines
from PIL import ExifTags, Image
from support import require, run_command

from wildnb.catalogue.captures import SurveyConfig
from wildnb.catalogue.sightings import summarize_survey
from wildnb.catalogue.survey_files import build_survey_export, export_survey
from wildnb.data.coordinates import compute_station_coordinates
from wildnb.data.dataset import ReidDataset
from wildnb.data.deployments import read_deployments
from wildnb.data.timestamps import infer_capture_times, parse_file_name_date
from wildnb.utils.errors import UserError

HEADER = "station,start,end,x,y"
RIDGE, RIVER = "ridge,2024-03-01,2024-03-06,1000,2000", "river,2024-03-01,2024-03-06,3000,2000"
AWKWARD_NAMES = [
    "Big Tom",
    "Big_Tom",
    "#1",
    "a*/b;",
    "O'Neil",
    '"x"',
    "Léa",
    "Lea",
    "雪",
    "豹",
    "NA",
    "NONE",
    "007",
    "7",
]


def create_metadata(*rows, columns=("identity", "station", "date")):
    frame = pd.DataFrame([row.split(",") for row in rows], columns=list(columns))
    return frame if "path" in frame else frame.assign(path=frame.index.astype(str) + ".jpg")


def split_fields(text):
    return [line.split() for line in text.splitlines() if not line.startswith("#")]


def get_histories(metadata, **options):
    text = build_survey_export(metadata, "rmark", SurveyConfig(**options)).files["histories.txt"]
    return {name: history for history, name, *_ in split_fields(text)[1:]}


def export_secr(metadata, *lines, **options):
    "Return the fields of the captures and the detectors, and the export, for a deployments sheet of `lines`."
    config = SurveyConfig(deployments=write_lines("deployments.csv", *lines), **options)
    export = build_survey_export(metadata, "secr", config)
    return split_fields(export.files["captures.txt"]), split_fields(export.files["detectors.txt"]), export


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("02__Station09__Camera2__2012-9-16__18-51-14(5).JPG", "2012-09-16 18:51:14"),
        ("trap 2012.07.22 (3).jpg", "2012-07-22"),
        ("07-22-2012.jpg", "2012-07-22"),
        *((name, "") for name in ("03-04-2012.jpg", "20070112.jpg", "IMG_2012.jpg", "12-07-22.jpg", "a20120722f.jpg")),
        *((name, "") for name in ("IMG-20120722-WA0001.jpg", "2012-02-30.jpg", "03_04_2012_07_22.jpg")),
    ],
)
def test_a_file_name_gives_only_a_certain_date(name, expected):
    assert parse_file_name_date(name) == expected


def test_a_column_corrects_the_clock_and_a_tag_refines_the_column():
    dates = ["2024-03-01", "2024-03-02", "2024-03", "unknown", "2024-03-01 08:00"]
    times = infer_capture_times(pd.DataFrame({"path": "a.jpg", "date": dates, "exif_time": "2024:03:01 06:30:00"}))
    tag = "2024-03-01 06:30:00"
    assert times["date_text"].tolist() == [tag, "2024-03-02", tag, tag, "2024-03-01 08:00:00"]


def test_secr_files_equal_a_direct_count_of_a_random_survey():
    rng, first_day = np.random.default_rng(0), date(2024, 2, 20)
    lines, active_days, visits, rows = [HEADER], {}, set(), []
    for station, _ in np.ndindex(6, 3):
        start, length = int(rng.integers(40)), int(rng.integers(15))
        days = [first_day + timedelta(day) for day in range(start, start + length + 1)]
        active_days.setdefault(f"S{station}", set()).update(days)
        lines.append(f"S{station},{days[0]},{days[-1]},{1000 * station},500")
    for _ in range(150):
        station = f"S{rng.integers(5)}"
        visits.add((f"A{rng.integers(6)}", station, rng.choice(sorted(active_days[station])), int(rng.choice([3, 15]))))
    for name, station, day, hour in sorted(visits):
        rows += [f"{name},{station},{day} {hour}:0{frame}:00" for frame in range(rng.integers(1, 5))]
    start, end = date(2024, 3, 1), date(2024, 3, 27)
    options = {"occasion": 5, "start": start, "end": end, "session": "dry season"}
    expected = [
        ["dry_season", name, str((day - start).days // 5 + 1), station]
        for name, station, day, _ in visits
        if start <= day <= end
    ]
    metadata = create_metadata(*rng.permutation(rows))
    captures, detectors, export = export_secr(metadata, *lines, detector="count", **options)
    assert sorted(captures) == sorted(expected) and len(expected) > 50
    for station, _, _, *usage in detectors:
        indices = [(day - start).days // 5 for day in active_days.pop(station) if start <= day <= end]
        assert list(map(int, usage)) == np.bincount(indices, minlength=6).tolist()
    assert not active_days and "binary.usage = FALSE" in export.files["read.R"]
    assert sorted(map(tuple, export_secr(metadata, *lines, **options)[0])) == sorted(set(map(tuple, expected)))
    pairs = {(name, int(occasion)) for _, name, occasion, _ in expected}
    histories = {name: "".join(str(int((name, number) in pairs)) for number in range(1, 7)) for name, _ in pairs}
    assert get_histories(metadata, **options) == histories


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {"A": "101", "B": "010"}),
        ({"start": "2024-01-31"}, {"A": "11", "B": "01"}),
        ({"occasion": "2 months", "end": "2024-06-30"}, {"A": "110", "B": "100"}),
        ({"occasion": "2 weeks"}, {"A": "101", "B": "001"}),
        ({"occasion": "day", "start": "2024-02-28", "end": "2024-03-01"}, {"A": "001", "B": "010"}),
        ({"occasion": "day", "start": "2024-02-28 12:00"}, {"A": "01", "B": "01"}),
    ],
)
def test_occasions_follow_their_length_start_and_end(options, expected):
    metadata = create_metadata("A,,2024-01-31 10:00", "B,,2024-02-29 23:59:59", "A,,2024-03-01 00:00:01")
    assert get_histories(metadata, **options) == expected


def test_a_day_that_straddles_two_occasions_is_listed():
    metadata = create_metadata("A,,2024-03-02", "B,,2024-03-02 13:00")
    export = build_survey_export(metadata, "mark", SurveyConfig("day", start="2024-03-01 12:00"))
    assert export.files["histories.inp"] == "/* B */ 01 1;\n" and export.excluded["path"].tolist() == ["0.jpg"]
    assert "That leaves no capture of 'A'." in export.warnings


def test_species_are_never_pooled():
    rows = ["F1,lynx,2024-01-05", "F1,Puma,2024-02-05", "M,puma,2024-01-05", "M,,2024-02-05", "X,,2024-01-05"]
    metadata = create_metadata(*rows, columns=["identity", "species", "date"])
    with pytest.raises(UserError, match=r"2 species: lynx, puma.*--species"):
        get_histories(metadata)
    assert get_histories(metadata, species="PUMA") == {"F1": "01", "M": "11"}


def test_single_flanks_are_reported_and_one_side_can_be_chosen():
    rows = ["A,left,2024-01-05", "A,right,2024-02-05", "L,left,2024-02-05", "R,right,2024-03-05"]
    metadata = create_metadata(*rows, columns=["identity", "flank", "date"])
    assert "Up to 1 animal may be counted twice" in str(build_survey_export(metadata, "mark", SurveyConfig()))
    assert get_histories(metadata, flank="left") == {"A": "100", "L": "010"}


def test_camtrapr_problems_are_gaps_unless_another_camera_works():
    lines = ["Survey 2024", "Station;Camera;utm_x;utm_y;Setup_date;Retrieval_date;Problem1_from;Problem1_to"]
    lines += ["S01;a;1000,5;2000;01.03.2024;06.03.2024;02.03.2024;04.03.2024", "S01;b;;;04.03.2024;04.03.2024;NA;NA"]
    lines += ["S02;a;3000;2000;02.03.2024;06.03.2024;05.03.2024;", "S03;a;5000;2000;01.03.2023;06.03.2023;;"]
    captures, detectors, _ = export_secr(create_metadata("A,s 1,2024-03-04"), *lines, start="2024-03-01")
    assert captures == [["1", "A", "4", "S01"]]
    assert detectors == [["S01", "1000.5", "2000", "100111"], ["S02", "3000", "2000", "011100"]]


@pytest.mark.parametrize("end", ["3 Mar 2024", "2024:03:03", "20240303", "2024-03-03 00:00:00", "2024-03-04T00:00:00"])
def test_an_end_with_no_time_includes_its_day(end):
    _, detectors, _ = export_secr(create_metadata("A,ridge,2024-03-03 23:00"), HEADER, f"ridge,2024-03-01,{end},1,2")
    assert detectors == [["ridge", "1", "2", "111"]]


def test_a_workbook_may_keep_stations_and_deployments_apart():
    stations = [["Station", "Easting (m)", "Northing (m)"], [7, 512345.25, 4512345]]
    header = ["Station", "Start date", "Start time", "End date"]
    periods = [header, [7, date(2024, 3, 1), datetime(1, 1, 1, 18).time(), datetime(2024, 3, 3)]]
    create_workbook(stations=stations, periods=periods).save("survey.xlsx")
    config = SurveyConfig(deployments="survey.xlsx", usage="days")
    export = build_survey_export(create_metadata("A,7,2024-03-03 23:00"), "secr", config)
    assert split_fields(export.files["detectors.txt"]) == [["7", "512345.25", "4512345", "0.25", "1", "1"]]


def test_the_sheet_says_which_directories_are_stations():
    rows = ["ridge/cam1/a.jpg,A,2024-03-01", "ridge/river/b.jpg,river,2024-03-02", "A/c.jpg,A,2024-03-03"]
    captures, _, export = export_secr(
        create_metadata(*rows, columns=["path", "identity", "date"]), HEADER, RIDGE, RIVER
    )
    assert captures == [["1", "A", "1", "ridge"], ["1", "river", "2", "ridge"]]
    assert export.excluded[["path", "cause"]].to_numpy().tolist() == [["A/c.jpg", "no station"]]


def test_a_camera_name_that_stations_share_gives_no_station():
    metadata = create_metadata(
        "lake/Camera2/a.jpg,A,2024-03-01,Camera2", columns=["path", "identity", "date", "camera"]
    )
    with pytest.raises(UserError, match="no station 'Camera2'"):
        export_secr(metadata, f"{HEADER},camera", f"{RIDGE},Camera1", f"{RIDGE},Camera2", f"{RIVER},Camera1")


def test_a_session_selects_its_deployments_and_captures():
    lines = [f"{HEADER},session", f"{RIDGE},wet", f"{RIVER},wet", "ridge,2024-09-01,2024-09-02,1000,2000,dry"]
    metadata = create_metadata("A,river,2024-03-02", "B,ridge,2024-09-02")
    assert export_secr(metadata, *lines, session="dry")[:2] == (
        [["dry", "B", "2", "ridge"]],
        [["ridge", "1000", "2000", "11"]],
    )
    with pytest.raises(UserError, match="sessions wet, dry"):
        export_secr(metadata, *lines)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("B,lake,2024-03-02", "no station 'lake'.*1.jpg"),
        ("B,ridge,2024-03-07", "no camera was working at ridge on 2024-03-07 .1.jpg"),
        ("B,ridge,2024-02-29 23:59", "no camera was working at ridge"),
    ],
)
def test_a_capture_with_no_deployment_is_refused_or_listed(row, message):
    metadata = create_metadata("A,ridge,2024-03-06 23:59:59", row)
    with pytest.raises(UserError, match=f"{message}.*--skip-mismatches"):
        export_secr(metadata, HEADER, RIDGE)
    captures, _, export = export_secr(metadata, HEADER, RIDGE, skip_mismatches=True)
    assert captures == [["1", "A", "6", "ridge"]] and "1.jpg" in export.files["excluded.csv"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([HEADER, RIDGE, "river,2024-03-06,2024-03-05,1,2"], r"row 3 \(river\): the end is before"),
        ([HEADER, "ridge,01/03/2024,06/03/2024,1,2"], "'01/03/2024' is unclear"),
        ([HEADER, "ridge,2024-03-01,,1,2"], "no end date"),
        ([HEADER, RIDGE, "river,,,1,2"], "no start date"),
        ([HEADER, RIDGE, ",2024-03-01,2024-03-06,1,2"], "row 3: the station is blank"),
        ([HEADER, RIDGE, "river,2024-03-01,2024-03-06,,"], r"\(river\): there is no x and y"),
        ([HEADER, RIDGE, "ridge,2024-03-01,2024-03-06,1900,2000"], "different coordinates"),
        (["station,x,y", "ridge,36.8,-1.2"], "look like degrees"),
        (["station,x,y", 'ridge,"512,345",2000'], "the x is '512,345'"),
        (["station,x,y,UTM zone", "ridge,1000,2000,36N", "river,1000,2000,37N"], "several UTM zones"),
        (["station,lat,lon", "ridge,101.2,43.1"], "the latitude is '101.2'"),
        (["station,lat,lon", "ridge,-21,31", "river,-21.1,31", "lake,21,31"], r"\(lake\): it is 46\d\d km"),
        (["station,start,end", "ridge,2024-03-01,2024-03-06"], "has no coordinates"),
        ([HEADER, "ridge,2024-03-01,9999-12-31,1,2"], "to 9999-12-31.*--end"),
        (["place,x,y", "ridge,1,2"], "no column of stations.*--deployment-columns"),
        ([HEADER], "has no deployments"),
    ],
)
def test_a_faulty_deployments_sheet_is_refused(lines, message):
    with pytest.raises(UserError, match=message):
        export_secr(create_metadata("A,ridge,2024-03-02"), *lines)


@pytest.mark.parametrize("longitudes", [(100.5, 100.6), (35.95, 36.05), (179.95, -179.95)])
def test_projected_distances_are_true_across_zones_and_the_antimeridian(longitudes):
    deployments = read_deployments(write_lines("d.csv", "site,lat,long", *(f"S{x},-43,{x}" for x in longitudes)))
    radius = 6378137 * math.cos(math.radians(43)) / math.sqrt(1 - 0.00669438 * math.sin(math.radians(43)) ** 2)
    points, _ = compute_station_coordinates(deployments)
    assert math.dist(*points.to_numpy()) == pytest.approx(radius * math.radians(0.1), rel=1e-3)
    for crs, message in [("EPSG:4326", "not in metres"), ("EPSG:3857", "distorts"), ("utm", "Cannot project")]:
        with pytest.raises(UserError, match=message):
            compute_station_coordinates(deployments, crs)


def test_a_camtrap_package_has_its_own_deployments_in_the_time_of_its_photos():
    write_images("package/a.jpg")
    write_lines("package/media.csv", "mediaID,deploymentID,filePath,timestamp", "1,d2,a.jpg,2024-03-04T01:00:00+08:00")
    write_lines("package/observations.csv", "mediaID,observationType,individualID", "1,animal,A")
    header = "deploymentID,locationID,locationName,latitude,longitude,deploymentStart,deploymentEnd"
    rows = ["d1,,ridge,0,117,2024-02-29T16:00:00Z,2024-03-01T16:00:00Z"]
    write_lines("package/deployments.csv", header, *rows, "d2,,ridge,0,117,2024-03-03T16:30:00Z,2024-03-03T18:00:00Z")
    files = export_survey(ReidDataset.from_path("package"), "secr", "out").files
    assert split_fields(files["captures.txt"]) == [["1", "A", "4", "ridge"]]
    assert split_fields(files["detectors.txt"]) == [["ridge", "500000", "0", "1001"]]


def write_awkward_survey():
    "Export a catalogue whose individuals and stations have `AWKWARD_NAMES`, in every format."
    rows = {"path": "a.jpg", "identity": AWKWARD_NAMES, "station": "at " + pd.Series(AWKWARD_NAMES)}
    write_images("a.jpg")
    pd.DataFrame(rows).assign(date="2024-03-09").to_csv("catalogue.csv", index=False)
    deployments = pd.DataFrame({"station": rows["station"], "x": 612345 + np.arange(len(AWKWARD_NAMES)), "y": 7654321})
    deployments.assign(start="2024-03-01", end="2024-03-10").to_csv("deployments.csv", index=False)
    options = ["--catalogue", "catalogue.csv", "--deployments", "deployments.csv", "--session", "dry #1"]
    paths = {"mark": "out/m.inp", "rmark": "out/r.txt", "secr": "out"}
    return "".join(
        invoke_command("export", kind, *options, "--occasion", 7, "--out", path) for kind, path in paths.items()
    )


def test_awkward_names_stay_distinct_and_only_detectors_have_coordinates():
    output = write_awkward_survey()
    names = pd.read_csv("out/names.csv", dtype=str, keep_default_na=False).query("kind == 'individual'")
    assert sorted(names["name"]) == sorted(AWKWARD_NAMES) and not {"NA", "NONE"} & set(names["id"])
    expected = sorted(set(names["id"]))
    assert sorted(re.findall(r"(?m)^/\* ([\w.-]+) \*/ 01 1;$", Path("out/m.inp").read_text("ascii"))) == expected
    assert sorted(name for _, name, _ in split_fields(Path("out/r.txt").read_text("ascii"))[1:]) == expected
    captures = split_fields(Path("out/captures.txt").read_text("ascii"))
    assert sorted(name for _, name, _, _ in captures) == expected and len(expected) == len(AWKWARD_NAMES)
    assert len({station for *_, station in captures}) == len(AWKWARD_NAMES)
    assert [path.name for path in Path("out").glob("[!.]*") if "7654321" in path.read_text()] == ["detectors.txt"]
    assert "7654321" not in output


def test_r_reads_the_exports():
    "With secr and RMark if they are installed; always with `read.table`, which both of them call."
    if not (program := os.environ.get("WILDNB_TEST_RSCRIPT")):
        pytest.skip("WILDNB_TEST_RSCRIPT does not name an Rscript")
    write_awkward_survey()
    script = """
        setwd("out")
        read <- function(...) read.table(..., colClasses = "character")
        captures <- read("captures.txt")
        detectors <- read.table("detectors.txt", row.names = 1, colClasses = c("character", NA, NA, "character"))
        histories <- read("r.txt", header = TRUE)
        records <- read(text = gsub("/\\\\*.*\\\\*/|;", "", readLines("m.inp")))
        stopifnot(
            dim(captures) == c(14, 4), !anyNA(captures), !anyDuplicated(captures[[2]]),
            setequal(captures[[4]], rownames(detectors)), detectors[[2]] == 7654321, detectors[[4]] == 3,
            histories$ch == "01", setequal(histories$id, captures[[2]]), identical(records[[1]], histories$ch),
            length(parse("read.R")) == 1
        )
        if (requireNamespace("secr", quietly = TRUE)) stopifnot(dim(source("read.R")$value) == c(14, 2, 14))
        if (requireNamespace("RMark", quietly = TRUE)) {
            stopifnot(RMark::import.chdata("r.txt")$ch == "01", nrow(RMark::convert.inp("m.inp")) == 14)
        }
    """
    run_command(program, write_lines("check.R", script))


@pytest.mark.parametrize("existing_path", ["herd/B/old.jpg", "herd/metadata.csv"])
def test_stations_and_dates_survive_enrolment(existing_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:03:05 10:00:00"
    paths = ["cards/ridge/DCIM/100RECNX/2024-03-02 10.00.00 (1).jpg", "cards/river/DCIM/100RECNX/IMG_0001.jpg"]
    write_images("herd/B/old.jpg", paths[0])
    write_images(paths[1], exif=exif)
    if existing_path.endswith(".csv"):
        write_lines(existing_path, "path,identity", "B/old.jpg,B")
    write_lines("decisions.csv", "path,decision,identity", *(f"{Path(path).absolute()},new,A" for path in paths))
    invoke_command("enrol", "--catalogue", "herd", "--decisions", "decisions.csv")
    Path("cards").rename("erased")
    sightings = json.loads(invoke_command("summary", "--catalogue", "herd", "--individual", "A", "--json"))["sightings"]
    assert [(row["station"], row["date"][:10]) for row in sightings] == [
        ("ridge", "2024-03-02"),
        ("river", "2024-03-05"),
    ]
    arguments = ["export", "secr", "--catalogue", "herd", "--deployments", write_lines("d.csv", HEADER, RIDGE, RIVER)]
    assert "1 photo left out (undated)" in invoke_command(*arguments, "--out", "secr")
    assert split_fields(Path("secr/captures.txt").read_text()) == [["1", "A", "2", "ridge"], ["1", "A", "5", "river"]]
    assert pd.read_csv("secr/excluded.csv")["path"].tolist() == ["B/old.jpg"]


def test_the_command_protects_inputs_and_removes_a_stale_list():
    write_images("a.jpg", "b.jpg")
    arguments = ["--catalogue", write_lines("c.csv", "path,identity,date", "a.jpg,A,2024-03-02", "b.jpg,A,")]
    for options, message in [
        (["mark", "--deployments", write_lines("d.csv", HEADER, RIDGE), "--out", "d.csv"], "is an input"),
        (["secr", "--out", "out"], "Pass --deployments"),
        (["secr", "--out", "out.txt"], "Give a directory"),
        (["mark", "--crs", "EPSG:32643", "--out", "m.inp"], "--crs is for secr"),
        (["mark", "--occasion", "0", "--out", "m.inp"], "Unknown occasion"),
        (["mark", "--start", "01/02/2024", "--out", "m.inp"], "is unclear"),
        (["mark", "--start", "2025-01-01", "--out", "m.inp"], "Check --start"),
    ]:
        with pytest.raises(UserError, match=message):
            invoke_command("export", *options, *arguments)
    assert "m-excluded.csv" in invoke_command("export", "mark", *arguments, "--out", "m.inp")
    write_lines("c.csv", "path,identity,date", "a.jpg,A,2024-03-02", "b.jpg,A,2024-04-02")
    invoke_command("export", "mark", *arguments, "--out", "m.inp")
    assert Path("m.inp").read_text() == "/* A */ 11 1;\n" and not Path("m-excluded.csv").exists()


def test_the_summary_counts_visits_and_never_raises_for_a_date():
    rows = ["A,ridge,2024-03-01 10:00,left,", "A,ridge,2024-03-01 10:20,right,", "A,ridge,2024-03-01,,"]
    rows += ["A,ridge,2024-03-01 18:00,,", "A,river,2024-03-01 18:01,,", "B,river,2024-03-04,left,e", "B,,,left,e"]
    rows += ["C,,01/02/2024,right,", ",ridge,2024-01-01,,"]
    summary = summarize_survey(create_metadata(*rows, columns=["identity", "station", "date", "flank", "encounter"]))
    record = json.loads(json.dumps(summary.to_record()))
    assert [list(row.values()) for row in record["discovery"]] == [["2024-03-01", 3, 1, 1], ["2024-03-04", 4, 2, 1]]
    assert [list(row.values()) for row in record["recaptures"]] == [[1, 2], [3, 1]]
    assert [list(row.values())[:4] for row in record["stations"]] == [
        ["", 1, 1, 1],
        ["ridge", 1, 2, 4],
        ["river", 2, 2, 3],
    ]
    assert [row["path"] for row in record["undated"]] == ["7.jpg"] and record["totals"]["recapture_count"] == 2
    first_sighting = summary.describe_individual("A")["sightings"][0]
    assert first_sighting["flanks"] == ["left", "right"] and first_sighting["indices"] == [0, 1, 2]
    assert "3 individuals in 5 sightings (8 photos) at 2 stations" in summary.format_tables()
    assert summarize_survey(create_metadata(*rows[:0])).to_record()["individuals"] == []


def test_the_leopards_directories_and_file_names_agree_with_their_sheet():
    directory = Path(os.environ.get("WILDNB_TEST_PHOTOS", "missing/nyala")).with_name("leopards")
    require(directory.is_dir(), "WILDNB_TEST_PHOTOS has no sibling leopards")
    metadata = pd.read_csv(directory / "metadata.csv")
    inferred, stated = (summarize_survey(frame) for frame in (metadata[["path", "identity"]], metadata))
    assert inferred.photos["station"].sort_index().tolist() == metadata["station"].tolist()
    assert inferred.undated.empty and inferred.discovery["date"].equals(stated.discovery["date"])
    assert get_histories(metadata[["path", "identity"]], occasion="day") == get_histories(metadata, occasion="day")
