"""Stations are read from any source, and validation holds out what resembles later photos."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from wildnb.data.dataset import build_unverified_dataset, find_related
from wildnb.data.registry import DatasetSource, create_dataframe_source, find_source
from wildnb.data.splits import infer_encounter_ids
from wildnb.data.stations import infer_station_names


@pytest.fixture
def create_dataset(workspace):
    def create(rows, columns=None):
        frame = pd.DataFrame(rows)
        frame = frame.assign(path=frame.index.astype(str) + ".jpg", split=frame.get("split", "train"))
        source = create_dataframe_source(frame, columns=columns)
        return build_unverified_dataset(source, source.read_metadata(workspace))

    return create


def get_validation_rows(dataset):
    return dataset.with_validation().metadata.query("split == 'val'")


@pytest.mark.parametrize(("header", "columns"), [("Station", None), ("trap_id", None), ("Place", "station=Place")])
def test_a_station_column_is_read_and_stays_in_the_output(create_dataset, header, columns):
    dataset = create_dataset(
        {"identity": "A", header: ["ridge", "NA", "", "ridge"], "camera": ["1", "2", "", "3"]}, columns
    )
    assert dataset.station_names.tolist() == ["ridge", "2", "", "ridge"]
    assert dataset.station_ids.tolist() == [0, 1, -1, 0]
    assert dataset.to_frame()[header].tolist() == ["ridge", "NA", "", "ridge"]
    assert dataset.compute_hash() != dataset.compute_hash(include_stations=False)


def test_a_camtrap_deployment_has_its_location(workspace):
    Path("media.csv").write_text("mediaID,deploymentID,filePath\n1,d1,a.jpg\n2,d2,b.jpg\n3,d3,c.jpg\n")
    Path("observations.csv").write_text("mediaID,observationType\n1,animal\n2,animal\n3,animal\n")
    Path("deployments.csv").write_text("deploymentID,locationID,locationName\nd1,L1,ridge\nd2,,river\n")
    metadata = find_source(".").read_metadata(workspace, labelled=False)
    dataset = build_unverified_dataset(DatasetSource("package", Path()), metadata)
    assert dataset.station_names.tolist() == ["L1", "river", "d3"]


def test_file_names_give_bursts_unless_another_time_is_known():
    names = [f"IMG_20120722_{time}.jpg" for time in ("015320", "015324", "031000", "015322")]
    metadata = pd.DataFrame(
        {"file": names, "image_hash": list("abcd"), "exif_time": [""] * 3 + ["2012:07:22 09:00:00"]}
    )
    assert pd.factorize(infer_encounter_ids(metadata, 10))[0].tolist() == [0, 0, 1, 2]


def test_validation_has_whole_days_from_the_end_of_each_history(create_dataset):
    rows = [{"identity": label, "date": f"{2015 + year}-03-01"} for label, year, _ in np.ndindex(6, 5, 3)]
    dataset = create_dataset(pd.DataFrame(rows).sample(frac=1, random_state=1))
    held_out = get_validation_rows(dataset)
    assert len(held_out) == 18 and set(held_out["date"]) == {"2019-03-01"}


def test_validation_prefers_a_station_with_no_training_image_of_the_individual(create_dataset):
    stations = {"A": "xxxyy", "B": "xyxyx", "C": "zzzzz"}
    rows = [
        {"identity": identity, "station": station, "date": f"2020-{month}-01"}
        for identity, history in stations.items()
        for month, station in enumerate(history, 1)
    ]
    dataset = create_dataset(rows[:-4])
    assert get_validation_rows(dataset).query("identity == 'A'")["station"].tolist() == ["y", "y"]
    undated = create_dataset(pd.DataFrame(rows[:5] + rows[10:13]).drop(columns="date"))
    assert get_validation_rows(undated).index.tolist() == [3, 4]


def test_only_a_validation_query_is_related_to_its_occasion(create_dataset):
    days = [1, 1, 4, 4, 9, 1]
    rows = {"identity": list("AAAAAB"), "station": list("xyxzxx"), "date": [f"2020-01-0{day}" for day in days]}
    dataset = create_dataset(rows)
    assert np.flatnonzero(find_related(dataset.select([0]), dataset)).tolist() == [0]
    queries = dataset.with_split("val", np.array([0])).select([0])
    assert np.flatnonzero(find_related(queries, dataset)).tolist() == [0, 1, 2, 3]  # 3 through the day of 2


def test_a_survey_of_one_day_keeps_the_seeded_split(create_dataset):
    dataset = create_dataset({"identity": list("AB" * 10), "date": "2020-01-01", "station": "x"})
    assert len(set(dataset.occasion_ids)) == 20 and len(get_validation_rows(dataset)) == 4
    assert dataset.with_validation().metadata.equals(dataset.with_validation(latest=False).metadata)


def test_queries_do_not_affect_the_validation_split(create_dataset):
    rng = np.random.default_rng(0)
    choices = {"identity": list("ABCDEF"), "station": list("xyz"), "split": ["train", "train", "test"]}
    choices["date"] = [f"2020-01-{day}" for day in range(10, 31)]
    dataset = create_dataset({name: rng.choice(values, 90) for name, values in choices.items()})
    catalogue = dataset.with_metadata(dataset.metadata.query("split == 'train'"))
    held_out = get_validation_rows(dataset)
    assert len(held_out) and held_out["path"].tolist() == get_validation_rows(catalogue)["path"].tolist()
    training_rows = dataset.with_validation().metadata.query("split == 'train'")
    assert training_rows.merge(held_out, on=["identity", "date"]).empty


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["Ridge/DCIM/100RECNX", "Ridge/DCIM/101RECNX", "River/card 2/DCIM/100RECNX"], ["Ridge", "Ridge", "River"]),
        (["Ridge/Camera1/DCIM", "Ridge/Camera2/DCIM", "River/Camera1/DCIM"], ["Ridge", "Ridge", "River"]),
        (["north/CT01/DCIM", "north/CT02/DCIM", "south/CT03/DCIM"], ["CT01", "CT02", "CT03"]),
        (["Imani/DCIM/100RECNX", "Imani/left/100RECNX", "CT7/right"], ["", "", ""]),
        (["Station04/Imani/left", "Imani/Station05", "Station06/CT7"], ["Station04", "Station05", "Station06"]),
        (["DCIM/100RECNX", "DCIM/101RECNX", "2024-03-01/DCIM"], ["", "", ""]),
        (["images/0012", "images/0013", "images/tom"], ["", "", ""]),
    ],
)
def test_directories_of_cards_are_stations_and_those_of_individuals_are_not(paths, expected):
    metadata = pd.DataFrame({"path": [f"{path}/a.jpg" for path in paths], "identity": ["Imani", "Imani", "CT7"]})
    assert infer_station_names(metadata).tolist() == expected


@pytest.mark.parametrize(
    ("directories", "expected"),
    [
        (["/cards/Station04/Camera1", "/cards/Station04/Camera2"], ["Station04", "Station04"]),
        (["/cards/Ridge/DCIM/100RECNX", "/cards/Ridge/DCIM/101RECNX"], ["Ridge", "Ridge"]),
        (["/site1/cards/North ridge", "/site1/cards/River"], ["North ridge", "River"]),
        (["/home/ann/batch1", "/home/ann/batch2"], ["", ""]),
        (["/home/ann/Downloads", "/home/ann/Kenya"], ["", ""]),
    ],
)
def test_an_enrolled_image_has_the_station_that_it_came_from(directories, expected):
    source_paths = [*(f"{directory}/a.jpg" for directory in directories), ""]
    metadata = pd.DataFrame({"path": "A/a-0123abcd.jpg", "identity": "A", "extra:source_path": source_paths})
    assert infer_station_names(metadata).tolist() == [*expected, ""]
