"""Corrupt or oversized input gives a result or a `UserError`. WILDNB_MUTATION_SCALE multiplies the mutations."""

import contextlib
import copy
import io
import os
import random
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from metadata_files import create_workbook, write_images, write_json, write_lines
from PIL import Image
from support import run_command

from wildnb.api import capture_histories, read_dataset, wildbook_sheet
from wildnb.utils.errors import UserError

pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning:PIL"),  # pytest resets the package's own filter
    pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools"),
]
SCALE = int(os.environ.get("WILDNB_MUTATION_SCALE", 1))
TOKENS = [*'",;\t\n\0=/\\[{-', "NA", "nan", "inf", "1e999", "-1", "9" * 30, "é", "..", "0000-00-00", "path", ""]
VALUES = [None, True, -1, 1e308, 10**400, float("nan"), "", "x", "\0", "\ud800", "a" * 5000, [], [[]], {}, {"a": 1}]


def build_exif(*entries):
    "Return an EXIF block of (tag, type, count, four value bytes) entries."
    directory = b"".join(struct.pack(">HHI4s", *entry) for entry in entries)
    return b"Exif\0\0MM\0*" + struct.pack(">IH", 8, len(entries)) + directory + bytes(4)


def mutate_bytes(content, rng):
    "Return `content` with up to three slices replaced by a token, a random byte or another slice."
    for _ in range(rng.randint(1, 3)):
        start, source_start = rng.randrange(len(content)), rng.randrange(len(content))
        replacement = rng.choice(
            [rng.choice(TOKENS).encode(), bytes([rng.randrange(128)]), content[source_start : source_start + 12]]
        )
        content = content[:start] + replacement + content[start + rng.choice([0, 1, 1, 4]) :]
    return content


def mutate_json(document, rng):
    "Return a copy of `document` with one nested value deleted or replaced."
    parent = document = copy.deepcopy(document)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.8):
            break
        parent = parent[key]
    parent[key] = rng.choice(VALUES)
    if rng.random() < 0.2:
        del parent[key]
    return document


def try_read_dataset(path, *exports):
    "Return whether `path` opens. Any exception other than `UserError` propagates."
    try:
        dataset = read_dataset(path)
    except UserError as error:
        assert str(error)
        return False
    for export in exports:
        with contextlib.suppress(UserError):
            export(dataset)
    return True


@pytest.mark.parametrize("orientation", [(3, 1, b"\0\6"), (2, 2, b"6"), (1, 1, b"\6"), (4, 1, b"\0\0\0\6")])
def test_an_image_with_mistyped_tags_is_read_upright(orientation):
    pixels = np.zeros((32, 64), np.uint8)
    pixels[:16, :16] = 255
    exif = build_exif((0x0112, *orientation), (0x011A, 2, 3, b"72"), (0x8769, 2, 2, b"x"))
    Image.fromarray(pixels).rotate(90, expand=True).save("0.jpg", exif=exif)
    assert np.abs(np.asarray(read_dataset("0.jpg")[0].image)[..., 0] - pixels.astype(float)).mean() < 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_mutated_exif_loses_no_image(suffix):
    rng, exif = random.Random(0), Image.Exif()
    exif.update({0x0112: 6, 0x010F: "Make", 0x0110: "Model", 0x011A: 72.0, 0x0128: 2})
    exif.get_ifd(0x8769).update({0x9003: "2024:03:13 10:00:00", 0xA431: "1234"})
    exif.get_ifd(0x8825)[1] = "N"
    for index in range(count := 60 * SCALE):
        content = bytearray(exif.tobytes())
        for _ in range(rng.randint(1, 4)):
            content[rng.randrange(6, len(content))] = rng.choice([rng.randrange(13), rng.randrange(256)])
        write_images(f"catalogue/A/{index}.{suffix}", exif=bytes(content))
    dataset = read_dataset("catalogue")
    assert len(dataset) == count, dataset.unreadable["problem"].unique()
    assert len(wildbook_sheet(dataset, "copies")) and len(list(Path("copies").glob("[!.]*"))) == count


CSV_FILES = {
    "generic": {
        "s.csv": "File,RelativePath,identity,encounter,bbox,mask,date,time,split\n"
        '0.jpg,.,A,1,"[1, 1, 40, 30]","[[0,0,9,0,9,9]]",13/03/2024,10:00:00,train\n'
        """1.jpg,,B,2,,"{'size': [4, 4], 'counts': '52203'}",2024-03-14,,test\n"""
    },
    "wildbook": {
        "s.csv": "Encounter.mediaAsset0,Encounter.mediaAsset1,Encounter.individualID,Encounter.sightingID,"
        "Encounter.year,Encounter.month,Encounter.dateInMilliseconds\n0.jpg,1.jpg,A,S,2024,3,\n1.jpg,,B,S,,,1600000000000\n"
    },
    "camtrap": {
        "media.csv": "mediaID,deploymentID,timestamp,filePath\nm,d,2024-05-01T10:00:00+02:00,0.jpg\nn,d,,1.jpg\n",
        "observations.csv": "mediaID,deploymentID,eventStart,eventEnd,observationType,individualID,count,"
        "bboxX,bboxY,bboxWidth,bboxHeight\n,d,2024-05-01T08:00:00Z,2024-05-01T08:01:00Z,animal,A,1\n"
        "m,d,,,animal,,1,0,0,0.5,0.5\n",
    },
}


@pytest.mark.parametrize("kind", CSV_FILES)
def test_mutated_csv_files(kind):
    write_images("0.jpg", "1.jpg")
    outcomes = set()
    for rng in map(random.Random, range(20 * SCALE)):
        mutated_name = rng.choice(list(CSV_FILES[kind]))
        for name, text in CSV_FILES[kind].items():
            Path(name).write_bytes(mutate_bytes(text.encode(), rng) if name == mutated_name else text.encode())
        outcomes.add(try_read_dataset(mutated_name, rng.choice([capture_histories, wildbook_sheet])))
    assert outcomes == {True, False}


def test_mutated_workbooks():
    write_images("0.jpg", "1.jpg")
    workbook = create_workbook(animals=[["path", "identity"], ["0.jpg", 7], ["1.jpg"]])
    workbook.active["B2"].number_format = "00-0.0"
    workbook.active.merge_cells("B2:B3")
    workbook.save(buffer := io.BytesIO())
    original, outcomes = zipfile.ZipFile(buffer), set()
    for rng in map(random.Random, range(40 * SCALE)):
        mutated_name = rng.choice(["xl/worksheets/sheet1.xml", "xl/styles.xml", "xl/workbook.xml"])
        with zipfile.ZipFile("s.xlsx", "w") as archive:
            for name in original.namelist():
                content = original.read(name)
                archive.writestr(name, mutate_bytes(content, rng) if name == mutated_name else content)
        outcomes.add(try_read_dataset("s.xlsx"))
    assert outcomes == {True, False}


DETECTIONS = [{"category": "1", "conf": 0.9, "bbox": [0, 0, 0.5, 0.5], "classifications": [["0", 0.9]]}]
DOCUMENTS = {
    "megadetector": {
        "info": {"detector_metadata": {"typical_detection_threshold": 0.2}},
        "detection_categories": {"1": "animal"},
        "classification_categories": {"0": "fox"},
        "images": [{"file": "0.jpg", "datetime": "2024:03:13 10:00:00", "detections": DETECTIONS}],
    },
    "speciesnet": {"predictions": [{"filepath": "0.jpg", "detections": DETECTIONS, "prediction": "0;a;b;c;d;e;f"}]},
    "coco": {
        "images": [{"id": 1, "file_name": "0.jpg", "seq_id": "s", "datetime": "2024-03-13"}],
        "categories": [{"id": 1, "name": "lynx"}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "name": "A", "bbox": [0, 0, 9, 9], "segmentation": segmentation}
            for segmentation in ([[0, 0, 9, 0, 9, 9]], {"size": [4, 4], "counts": [5, 2, 2, 2, 5]})
        ],
    },
    "datapackage": {
        "resources": [
            {"name": "media", "path": "media.csv", "schema": "https://example.invalid/schema.json"},
            {"name": "observations", "path": "observations.csv", "schema": {"missingValues": [""]}},
        ]
    },
}


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_mutated_json(kind):
    write_images("0.jpg", "1.jpg")
    for name, text in CSV_FILES["camtrap"].items():
        write_lines(name, text)
    documents = [mutate_json(DOCUMENTS[kind], random.Random(seed)) for seed in range(20 * SCALE)]
    assert {try_read_dataset(write_json(f"{kind}.json", document)) for document in documents} == {True, False}


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_limits_hold_in_4_gb_of_address_space():
    write_images("0.jpg")
    workbook = create_workbook(animals=[["path", "identity"], ["0.jpg", "A"]])
    workbook.active["XFD100000"] = "note"
    workbook.save("sparse.xlsx")
    for row in range(3, 3000):
        workbook.active.cell(row, 16384, "note")
    workbook.save("wide.xlsx")
    write_lines("nested.json", "[" * 10**6 + "]" * 10**6)
    write_lines("deep.csv", "path,identity", "0.jpg,A", "a/" * 1500 + "x.jpg,A", "b" * 5000 + ",A")
    write_lines("line.csv", "path,identity", "," * (1 << 24))
    os.truncate(write_lines("huge.csv", "path,identity"), 1900 << 20)
    script = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))
from wildnb.utils.errors import UserError
from wildnb.data.dataset import ReidDataset
for name in sys.argv[1:]:
    try:
        print(ReidDataset.from_path(name))
    except UserError as error:
        print(error)
"""
    expected = {"sparse.xlsx": "1 photos", "wide.xlsx": "20,000,000 cells", "nested.json": "nested too deeply"}
    expected |= {"deep.csv": "2 that cannot be read", "line.csv": "a line has over", "huge.csv": "256 MB"}
    lines = run_command(sys.executable, "-c", script, *expected).splitlines()
    assert all(text in line for text, line in zip(expected.values(), lines, strict=False)) and len(lines) >= 6, lines
