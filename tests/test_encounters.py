"""Every command groups encounters by one rule."""

import itertools
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image

from wildnb.api import Catalogue, read_dataset
from wildnb.catalogue.predictions import read_queries
from wildnb.data.dataset import build_unverified_dataset
from wildnb.data.registry import DatasetSource, find_source
from wildnb.data.schema import create_metadata
from wildnb.data.splits import infer_encounter_ids
from wildnb.data.validation import get_view_paths, validate_dataset
from wildnb.utils.settings import load_workspace

START = datetime(2024, 3, 13, 10)
seeds = itertools.count()


def write_image(path, seconds=None, start=START, **camera_tags):
    """Write a noise image with new content, taken `seconds` after `start`."""
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in camera_tags.items()})
    if seconds is not None:
        time = start + timedelta(seconds=seconds)
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{time:%Y:%m:%d %H:%M:%S}"
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(next(seeds)).integers(0, 255, (16, 16), np.uint8)).save(path, exif=exif)


def write_metadata(directory, paths=None, **columns):
    """Write a sheet of `columns`, and an image with no tags for each row that lacks one."""
    paths = paths or [f"{index}.jpg" for index in range(max(map(len, columns.values())))]
    for path in paths:
        if not Path(directory, path).exists():
            write_image(Path(directory, path))
    pd.DataFrame({"path": paths, **columns}).to_csv(Path(directory, "metadata.csv"), index=False)


def get_query_groups(directory):
    return pd.factorize(read_queries(find_source(directory), load_workspace())["encounter"])[0].tolist()


def test_a_burst_lies_on_one_side_of_each_split():
    for individual, burst, frame in np.ndindex(4, 5, 3):
        write_image(f"catalogue/{individual}/{burst}-{frame}.jpg", 3600 * (5 * individual + burst) + frame // 2)
    dataset = read_dataset("catalogue").with_validation()
    assert set(dataset.get_column("split")) == {"train", "val", "test"}
    assert (dataset.metadata.groupby(dataset.metadata["path"].str[:3])["split"].nunique() == 1).all()
    assert validate_dataset(dataset)["encounters"] == len(set(Catalogue("catalogue").dataset.sequence_ids)) == 20
    assert "encounter" not in dataset.to_frame() and not validate_dataset(dataset)["notes"]


@pytest.mark.parametrize("encounter_id", ["", "NA", "photo-0a1b2c3d", "burst-0a1b2c3d #2", "dusk"])
def test_an_id_in_one_row_leaves_the_bursts_of_the_others(encounter_id):
    for index, seconds in enumerate([0, 1, 2, 500, 500]):
        write_image(f"catalogue/{index}.jpg", seconds)
    write_metadata("catalogue", identity=["A"] * 5, encounter=[encounter_id, "", "", "", ""])
    assert read_dataset("catalogue").sequence_ids.tolist() == [0, 0, 0, 1, 1]
    assert get_query_groups("catalogue") == ([0, 1, 1, 2, 2] if encounter_id == "dusk" else [0, 0, 0, 1, 1])


def test_one_animal_at_one_time_is_one_encounter_across_directories_and_cameras():
    write_image("catalogue/A/left/0.jpg", 0, Model="north")
    write_image("catalogue/A/right/1.jpg", 1, Model="south")
    write_image("catalogue/B/2.jpg", 2, Model="south")
    write_image("catalogue/B/3.jpg", 3, Model="east", start=datetime(2024, 5, 1))
    dataset = read_dataset("catalogue")
    assert dataset.sequence_ids.tolist() == [0, 0, 1, 2] and dataset.split_group_ids.tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([("a", 0, {}), ("b", 0, {}), ("c", 0, {}), ("d", 11, {})], [0, 0, 0, 1]),
        ([("a", 0, {"Model": "X"}), ("b", 1, {"Model": "Y"}), ("c", 2, {"Model": "X"})], [0, 1, 0]),
        ([("IMG_0001", 0, {}), ("IMG_0002", 2, {}), ("IMG_0734", 1, {}), ("PICT0003", 1, {})], [0, 0, 1, 2]),
        ([("CAM1_0001", 0, {}), ("CAM1_0002", 1, {}), ("CAM2_0001", 0, {})], [0, 0, 1]),
        ([("20240313_100059", 59, {}), ("20240313_100100", 60, {})], [0, 0]),
        ([("north/a", 0, {}), ("south/a", 1, {})], [0, 1]),
        ([(name, seconds, {"start": datetime(2017, 1, 1)}) for name, seconds in [("a", 5), ("b", 7)]], [0, 1]),
        ([(f"{index:02d}", 0, {}) for index in range(12)], list(range(12))),
        ([(f"{index:02d}", index // 12, {}) for index in range(24)], [0] * 24),
    ],
    ids=["same second", "models", "numbers", "series", "timestamps", "directories", "reset", "stopped", "fast camera"],
)
def test_bursts_of_queries(frames, expected):
    for name, seconds, options in frames:
        write_image(f"queries/{name}.jpg", seconds, **options)
    assert get_query_groups("queries") == expected


def test_a_stopped_clock_makes_no_encounters_in_a_catalogue():
    for individual, index in np.ndindex(5, 3):
        write_image(f"catalogue/{individual}/{index}.jpg", 0)
    report = validate_dataset(read_dataset("catalogue"))
    assert report["encounters"] == 15 and report["splits"]["test"] == 3 and "stopped clock" in report["notes"][-1]


def test_doubtful_times_keep_photos_together_only_in_a_split():
    write_metadata("catalogue", identity=["A"] * 3, date=["2024-03-13 10:00", "2024-03-13 10:01", "2024-03-13 10:09"])
    assert read_dataset("catalogue").sequence_ids.tolist() == [0, 0, 1] and get_query_groups("catalogue") == [0, 1, 2]


def test_dates_in_the_sheet_override_a_wrong_clock():
    for index in range(3):
        write_image(f"catalogue/{index}.jpg", 0)
    write_metadata("catalogue", identity=["A"] * 3, date=["2025-06-07", "2025-06-07", "2025-08-01"])
    assert read_dataset("catalogue").sequence_ids.tolist() == get_query_groups("catalogue") == [0, 0, 1]


def test_encounter_numbers_that_restart():
    write_metadata(
        "catalogue",
        identity=["A"] * 6,
        encounter=["1", "1", "1", "1", "dusk", "dusk"],
        camera=["north", "north", "south", "north", "north", "south"],
        date=["2023-01-05", "2023-01-06", "2023-01-05", "2025-06-07", "2023-01-05", "2023-01-09"],
        split=["train"] * 6,
    )
    dataset = read_dataset("catalogue")
    assert get_query_groups("catalogue") == [0, 0, 1, 2, 3, 3] and dataset.sequence_ids.tolist() == [0, 0, 0, 1, 2, 2]
    assert len(set(get_view_paths(dataset))) == 6


def test_two_species_with_one_name_are_two_individuals():
    write_metadata("catalogue", identity=["F01"] * 3 + ["F02"] * 2, species=["zebra", "Zebra", "nyala", "zebra", ""])
    dataset = read_dataset("catalogue")
    assert dataset.labels.tolist() == [0, 0, 1, 2, 2] and validate_dataset(dataset)["individuals"] == 3
    assert dataset.get_column("identity").tolist() == ["F01"] * 3 + ["F02"] * 2


@pytest.mark.parametrize(("column", "expected"), [("encounter", "b678b5075fecb8bc"), ("camera", "5f4be074a136a023")])
def test_dataset_hashes_of_release_0_4_are_kept(column, expected):
    """Stored indices and models are found by these. A camera is a station, which that release did not know."""
    records = [
        {"path": f"{index}.jpg", "identity": "AB"[index % 2], column: str(index // 4), "date": "2024-03-13"}
        for index in range(20)
    ]
    assert (
        build_unverified_dataset(DatasetSource("catalogue", Path()), create_metadata(records))
        .with_validation(latest=column != "camera")
        .compute_hash(include_stations=column != "camera")
        == expected
    )


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(
    st.lists(
        st.tuples(*map(st.sampled_from, ["AB", ["", "", "1", "dusk"], ["", "x", "y"], [0, 0, 4, 9, 40, 10**7]])),
        min_size=1,
        max_size=10,
    )
)
def test_photos_that_a_decision_pools_are_never_split(records):
    metadata = pd.DataFrame(records, columns=["identity", "encounter", "camera", "date"])
    metadata["date"] = [str(START + timedelta(seconds=seconds)) for seconds in metadata["date"]]
    metadata = build_unverified_dataset(
        DatasetSource("catalogue", Path()), create_metadata(metadata.assign(path=metadata.index.astype(str)))
    ).metadata
    encounter_ids = infer_encounter_ids(metadata, 10)
    assert (metadata.groupby(encounter_ids)[["split_group_id", "split"]].nunique() == 1).all(axis=None)
    assert (metadata.groupby([encounter_ids, "identity"])["sequence_id"].nunique() == 1).all()
