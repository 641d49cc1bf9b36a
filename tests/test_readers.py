"""Other programs' files are read as their specifications say."""

from pathlib import Path

import pandas as pd
import pytest
from metadata_files import create_workbook, invoke_command, write_images, write_json, write_lines

from wildnb.api import capture_histories, read_dataset
from wildnb.data.registry import SPLIT_FUNCTIONS, load_registry
from wildnb.data.splits import sample_closed_set_queries
from wildnb.execution.slurm import SlurmClient
from wildnb.utils.errors import UserError
from wildnb.utils.settings import load_workspace

OBSERVATION_HEADER = (
    "deploymentID,mediaID,eventID,eventStart,eventEnd,observationType,individualID,scientificName,"
    "classificationMethod,bboxX,bboxY,bboxWidth,bboxHeight"
)


def read_rows(path, *columns):
    return read_dataset(path).metadata[list(columns)].to_numpy().tolist()


def write_package(timestamps, *observations):
    write_images(*(f"{index}.jpg" for index in range(len(timestamps))))
    rows = (f"m{index},d,{timestamp},{index}.jpg" for index, timestamp in enumerate(timestamps))
    write_lines("media.csv", "mediaID,deploymentID,timestamp,filePath", *rows)
    write_lines("observations.csv", OBSERVATION_HEADER, *observations)


def format_event(event_id, start, end, fields):
    return f"d,,{event_id},2024-05-01T10:00:{start:02d}Z,2024-05-01T10:00:{end:02d}Z,{fields}"


def test_camtrap_joins_in_utc_and_bins_in_local_time():
    write_package(
        ["2024-06-01T01:00:05+05:30", "2024-05-31T22:00:05-03:00"],
        "d,,e1,2024-05-31T19:30:00Z,2024-05-31T19:31:00Z,animal,A",
        "d,,e2,2024-06-01T01:00:00Z,2024-06-01T01:01:00Z,animal,B",
    )
    assert read_rows(".", "identity", "encounter") == [["A", "e1"], ["B", "e2"]]
    assert capture_histories(read_dataset("."))["ch"].tolist() == ["01", "10"]
    write_package(["2024-06-01T01:00:05"], format_event("e1", 0, 1, "animal,A"))
    with pytest.raises(UserError, match="UTC offset"):
        read_dataset(".")


def test_camtrap_overlapping_events_name_only_unambiguous_images():
    write_package(
        [f"2024-05-01T10:00:{second:02d}Z" for second in range(6)],
        format_event("motion", 0, 4, "animal,A"),
        format_event("lapse", 1, 1, "unclassified,"),
        format_event("other", 4, 4, "animal,B"),
        format_event("lost", 30, 31, "animal,C"),
    )
    dataset = read_dataset(".")
    assert dataset.get_column("identity").tolist() == ["A", "A", "A", "A", "", ""]
    assert "matches no media" in dataset.unreadable["problem"].item()
    assert capture_histories(dataset)["identity"].tolist() == ["A", "B", "C"]


def test_camtrap_merges_repeated_classifications():
    write_package(
        [f"2024-05-01T10:00:{second:02d}Z" for second in (0, 20, 40)],
        format_event("e1", 0, 5, "animal,A,Lynx lynx"),
        "d,m0,e1,,,animal,NA,Vulpes vulpes,machine,0.1,0.1,0.5,0.5",
        "d,m0,e1,,,animal,NA,Lynx lynx,human,NA,NA,NA,NA",
        "d,m1,e2,,,animal,B,,human,0,0,0.4,1",
        "d,m1,e2,,,animal,C,,machine,0,0,0.41,1",
        "d,m1,e2,,,animal,,,machine,0.5,0,0.4,1",
        "d,m2,e3,,,animal,,,machine,0,0,0.4,1",
        "d,m2,e3,,,blank,,,human",
    )
    assert read_rows(".", "identity", "species", "box") == [
        ["A", "Lynx lynx", "10% 10% 50% 50%"],
        ["B", "", "0% 0% 40% 100%"],
        ["", "", "50% 0% 40% 100%"],
        ["", "no animal", ""],
    ]
    assert capture_histories(read_dataset("."))["identity"].tolist() == ["A", "B"]


@pytest.mark.parametrize("entry", ["package", "package/datapackage.json"])
def test_camtrap_descriptor_urls_and_videos(entry):
    write_images("package/media/north/1.jpg", "package/media/south/1.jpg", "package/media/2.jpg")
    files = [("north", "1.jpg"), ("south", "1.jpg"), ("east", "1.jpg"), ("east", "2.jpg"), ("east", "3.mp4")]
    rows = (f"m{index},{site},https://example.invalid/{index},{name}" for index, (site, name) in enumerate(files))
    write_lines("package/data/files.csv", "mediaID,deploymentID,filePath,fileName", *rows)
    write_lines("package/data/seen.csv", "mediaID,observationType,individualID", "m0,animal,NA", "m1,animal,-")
    schema = {"missingValues": ["", "-"]}
    resources = [("media", "data/files.csv"), ("observations", "data/seen.csv")]
    descriptor = {"resources": [{"name": name, "path": path, "schema": schema} for name, path in resources]}
    write_json("package/datapackage.json", descriptor)
    expected = [["media/north/1.jpg", "NA"], ["media/south/1.jpg", ""], ["media/2.jpg", ""]]
    assert read_rows(entry, "path", "identity") == expected and len(read_dataset(entry).unreadable) == 2


def test_megadetector_thresholds_categories_and_failures():
    write_images("0.jpg", "1.jpg", "2.jpg")
    box = {"category": "1", "conf": 0.9, "bbox": [0.1, 0.1, 0.5, 0.5]}
    detections = [box | {"classifications": [["0", confidence]]} for confidence in (0.9, 0.6)] + [box | {"conf": 0.7}]
    images = [{"file": "0.jpg", "detections": detections}, {"file": "1.jpg", "detections": [box | {"category": "9"}]}]
    images += [{"file": "2.jpg", "failure": "no access"}, {"file": "3.MP4", "detections": []}]
    info = {"detector": "md_v4.1.0.pb", "classifier_metadata": {"typical_classification_threshold": 0.75}}
    write_json("md.json", {"info": info, "classification_categories": {"0": "fox"}, "images": images})
    assert read_rows("md.json", "path", "species") == [["0.jpg", "fox"], ["0.jpg", ""], ["1.jpg", "no animal"]]
    failed, video = read_dataset("md.json").unreadable["problem"]
    assert "detector failed" in failed and "video" in video


def test_speciesnet():
    write_images("0.jpg", "1.jpg", "2.jpg", "3.jpg")
    labels = ["x;mammalia;carnivora;felidae;lynx;lynx;eurasian lynx", "x;mammalia;;;;;mammal", "x;;;;;;blank"]
    detections = [{"category": "1", "conf": 0.4, "bbox": [0, 0, 0.5, 0.5]}]
    images = [
        {"filepath": f"{index}.jpg", "detections": detections, "prediction": text} for index, text in enumerate(labels)
    ]
    write_json("p.json", {"predictions": [*images, {"filepath": "3.jpg", "failures": ["DETECTOR"]}]})
    box = "0% 0% 50% 50%"
    assert read_rows("p.json", "species", "box") == [["Lynx lynx", box], ["", box], ["no animal", ""]]


def test_coco_in_its_customary_layout():
    write_images("images/train2022/0.jpg", "images/train2022/1.jpg")
    annotation = {"image_id": 0, "category_id": 1, "bbox": [8, 8, 40, 30], "name": "007", "viewpoint": "left"}
    document = {
        "images": [{"id": index, "file_name": f"{index}.jpg", "date_captured": "NA"} for index in range(2)],
        "categories": [{"id": 1, "name": "lynx"}],
        "annotations": [annotation, annotation | {"image_id": 1, "name": "____", "segmentation": [[0, 0, 9, 0, 9, 9]]}],
    }
    path = write_json("annotations/instances_train2022.json", document)
    assert read_rows(path, "identity", "flank", "box", "mask", "date") == [
        ["007", "left", "8 8 40 30", "", ""],
        ["", "left", "8 8 40 30", "[[0, 0, 9, 0, 9, 9]]", ""],
    ]


def test_wildbook_import():
    write_images(*(f"{index}.jpg" for index in range(6)))
    fields = "mediaAsset0 mediaAsset1 individualID sightingID genus specificEpithet year month day dateInMilliseconds"
    path = write_lines(
        "import.csv",
        ",".join(f"Encounter.{name}" for name in fields.split()),
        "0.jpg,1.jpg,NA,S1,Lynx,lynx,2023,6,14,",
        "2.jpg,NA,NA,S1,Lynx,lynx,2023,NA,NA,",
        "3.jpg,,,S2,,,,,,1600000000000",
        "4.jpg,,,S2,,,2021,3,,",
    )
    assert read_rows(path, "identity", "encounter", "species", "date") == [
        *[["NA", "S1", "Lynx lynx", "2023-06-14"]] * 2,
        ["NA", "S1", "Lynx lynx", "2023"],
        ["", "S2, row 4", "", "2020-09-13 12:26:40"],
        ["", "S2, row 5", "", "2021-03"],
    ]


def test_timelapse_and_camtrapr(tmp_path):
    write_images("a.jpg", "site/card/a.jpg")
    write_lines(
        "t.csv", "File,RelativePath,Date,Time,Individual", r"a.jpg,site\card,14-Jun-2023,15:05:00,A", "a.jpg,,,,B"
    )
    assert read_rows("t.csv", "path", "date") == [["site/card/a.jpg", "14-Jun-2023 15:05:00"], ["a.jpg", ""]]
    header = '"","Station","Camera","Individual","DateTimeOriginal","Date","Directory","FileName"'
    write_lines("r.csv", header, f'"1","S","1","A",2023-06-14 15:05:00,2023-06-14,"{tmp_path}/site/card","a.jpg"')
    expected = [f"{tmp_path}/site/card/a.jpg", "S/1", "2023-06-14 15:05:00"]
    assert read_rows("r.csv", "file", "camera", "date") == [expected]


def test_missing_values_numpy_boxes_and_raw_files():
    write_images("0.jpg", "1.jpg")
    write_images("2.NEF", format="TIFF")
    box = "[np.float64(8.0), np.float64(8.0), np.int64(40), np.int64(30)]"
    rows = [f'0.jpg,NA,NA,"{box}",NA,NA', '1.jpg,None,NaN,"[nan, nan, nan, nan]",[nan],NULL', "2.NEF,A"]
    dataset = read_dataset(write_lines("s.csv", "path,identity,encounter,bbox,segmentation,species", *rows))
    assert list(dataset.to_frame()) == ["path", "identity", "split", "box"]
    assert dataset.get_column("identity").tolist() == ["NA", "None"] and "RAW" in dataset.unreadable["problem"].item()
    assert [sample.image.size for sample in dataset] == [(40, 30), (96, 64)]


def test_workbook_is_read_as_displayed():
    write_images(*(f"{index}.jpg" for index in range(6)))
    workbook = create_workbook(
        Sites=[["site", "photo"], ["ridge", "5.jpg"]],
        Y2023=[["path", "identity"], ["0.jpg", "A"], ["1.jpg"], ["2.jpg", 7], ["3.jpg", 1.1]],
        Y2024=[["Survey"], ["Individual", "File"], [12, "4.jpg"]],
        Old=[["path", "identity"], ["5.jpg", "B"]],
    )
    workbook["Y2023"].merge_cells("B2:B3")
    workbook["Old"].sheet_state = "hidden"
    for title, cell, number_format in [("Y2023", "B4", "000"), ("Y2023", "B5", "0.00"), ("Y2024", "A3", '"Z-"000')]:
        workbook[title][cell].number_format = number_format
    workbook.save("animals.xlsx")
    output = invoke_command("check", "--dataset", "animals.xlsx")
    assert "'Sites'" in output and "'Old'" in output
    assert read_dataset("animals.xlsx").get_column("identity").tolist() == ["A", "A", "007", "1.10", "Z-012"]


@pytest.mark.parametrize(
    ("settings", "finetune", "aggregate"),
    [
        (
            "gpus = 1|cpus_per_gpu = 8|mem-per-gpu = 32G|exclusive =|[slurm.aggregate]|mem = 8G",
            "--gpus=1 --cpus-per-gpu=8 --mem-per-gpu=32G --exclusive",
            "--exclusive --mem=8G",
        ),
        ("tres-per-task = cpu=4,gres/gpu:1", "--tres-per-task=cpu=4,gres/gpu:1", "--tres-per-task=cpu=4"),
        (
            "gres = gpu:a100:1,scratch:10|requeue = yes|[slurm.finetune]|requeue =",
            "--cpus-per-task=2 --gres=gpu:a100:1,scratch:10",
            "--gres=scratch:10 --requeue",
        ),
    ],
)
def test_slurm_gpu_options(settings, finetune, aggregate):
    write_lines("settings.ini", "[slurm]", *settings.split("|"))
    client = SlurmClient(load_workspace(), use_slurm=False)
    assert client.has_gpu and client.get_resource_arguments("finetune") == finetune.split()
    assert client.get_resource_arguments("aggregate") == aggregate.split()


def test_numeric_identities_are_split_as_integers_and_an_older_split_is_corrected(workspace):
    entry = load_registry(workspace)["nyala"]
    rows = [(f"masked_images/{number}_{index}.jpg", f"NyalaData_{number}") for number in (2, 10) for index in range(5)]
    raw = pd.DataFrame(rows, columns=["path", "identity"]).assign(dataset="NyalaData")
    expected = ["masked_images/2_2.jpg", "masked_images/10_0.jpg"]
    assert SPLIT_FUNCTIONS["closed_set"](raw, entry).query("split == 'test'")["path"].tolist() == expected

    write_images(*(entry.directory / path for path in raw["path"]))
    entry.metadata_path.parent.mkdir()
    text_split = sample_closed_set_queries(raw["identity"]).map({True: "test", False: "train"})
    raw.assign(split=text_split).to_csv(entry.metadata_path, index=False)
    original = entry.metadata_path.read_bytes()
    with pytest.raises(UserError, match="wildnb prepare --dataset nyala"):
        read_dataset("nyala")
    invoke_command("prepare", "--dataset", "nyala")
    assert read_dataset("nyala").metadata.query("split == 'test'")["path"].tolist() == expected
    assert [path.read_bytes() for path in Path("data").rglob("*.before-*")] == [original]
