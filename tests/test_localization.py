"""Finding the animal in generated camera-trap frames, with a detector whose answers the test sets."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from wildnb import Catalogue, ReidDataset, UserError
from wildnb.data.demo import draw_animal, draw_trap_frame
from wildnb.data.images import parse_box
from wildnb.detection.detector import DetrDetector
from wildnb.retrieval.localization import WHOLE_PHOTO, find_animals, locate_animals
from wildnb.retrieval.mask_store import MaskStore
from wildnb.utils.settings import load_workspace
from wildnb.utils.weights import DETR

DETECTOR_SOURCE = """
import json, pathlib, zlib

class RecordedDetector:
    def detect_animals(self, images):
        paths = [pathlib.Path(f"{zlib.crc32(image.tobytes())}.json") for image in images]
        results = [json.loads(path.read_text()) for path in paths]
        for path in paths:
            path.unlink()  # so that a second call for one image fails
        return results
"""
BUSH_BOX = [0.7, 0.1, 0.95, 0.35]


@pytest.fixture
def mask_store():
    Path("recorded_detector.py").write_text(DETECTOR_SOURCE)
    Path("settings.ini").write_text("[wildnb]\ndetector = recorded_detector.py:RecordedDetector\n")
    return MaskStore(load_workspace())


def get_box(left, top):
    return [left / 768, top / 576, (left + 288) / 768, (top + 216) / 576]


def write_image(name, image, boxes=None, **columns):
    "Write `image`, and the `boxes` that the detector returns for it. With None, running the detector on it fails."
    (path := Path(name).absolute()).parent.mkdir(exist_ok=True)
    image.save(path, quality=92)
    if boxes is not None:
        with Image.open(path) as file:
            Path(f"{zlib.crc32(file.tobytes())}.json").write_text(json.dumps([boxes, [0.95] * len(boxes)]))
    return {"path": str(path), **columns}


def create_dataset(rows):
    return ReidDataset.from_dataframe(pd.DataFrame(rows))


def test_a_fixed_camera_rejects_a_bush_recovers_a_miss_and_finds_an_empty_frame(mask_store):
    painted_frame = draw_trap_frame(0, {}, 0.9)
    painted_frame.paste("grey", (60, 300, 348, 516))
    frames = [
        (draw_trap_frame(0, {1: (20, 10)}), [get_box(20, 10), BUSH_BOX]),
        (draw_trap_frame(0, {2: (440, 330)}, 0.8), [get_box(440, 330)]),
        (draw_trap_frame(0, {3: (60, 300)}, 1.1), []),
        (draw_trap_frame(0, {}, 0.7), [BUSH_BOX]),
        (painted_frame, [get_box(60, 300)]),
    ]
    dataset = create_dataset([write_image(f"{i}.jpg", *frame, date=f"2024-03-1{i}") for i, frame in enumerate(frames)])
    assert list(map(len, find_animals(dataset, mask_store))) == [1, 1, 1, 0, 0]
    located = locate_animals(dataset, mask_store)
    assert (located.coat_weights > 0).tolist() == [True, True, True, False, False]
    boxes = np.array([parse_box(text, (768, 576)) for text in located.get_column("crop_box")])
    assert 30 <= boxes[0, 1] < 33, "the crop must start below the banner"
    np.testing.assert_allclose(boxes[2], (60, 300, 348, 440), atol=40)  # the trunk; the legs are too thin
    assert locate_animals(located, mask_store).metadata.equals(located.metadata)
    shutil.rmtree(mask_store.workspace.home / "detections/animals")  # the raw detections are still cached
    assert locate_animals(dataset, mask_store).metadata.equals(located.metadata)


def test_an_animal_that_rests_through_a_burst_is_kept(mask_store):
    frames = [draw_trap_frame(0, {1: (200, 200)}, exposure) for exposure in (1, 0.98, 0.96)]
    rows = [write_image(f"{i}.jpg", frame, [get_box(200, 200)], encounter="a") for i, frame in enumerate(frames)]
    assert (locate_animals(create_dataset(rows), mask_store).coat_weights > 0.3).all()


def test_a_frame_that_repeats_an_empty_one_needs_no_detector(mask_store):
    frames = [
        (draw_trap_frame(0, {}), [BUSH_BOX]),
        (draw_trap_frame(0, {}, 0.9), None),
        (draw_trap_frame(0, {1: (20, 300)}, 0.8), [get_box(20, 300)]),
        (draw_trap_frame(0, {2: (700, 330)}, 0.7), []),  # only the edge of an animal, which the detector must see
        (draw_trap_frame(0, {}, 0.6), None),
    ]
    dataset = create_dataset([write_image(f"{i}.jpg", *frame, date=f"2024-03-1{i}") for i, frame in enumerate(frames)])
    counts = list(map(len, find_animals(dataset, mask_store)))
    assert [counts[index] for index in (0, 1, 2, 4)] == [0, 0, 1, 0] and not list(Path().glob("*.json"))


def test_crops_need_no_detector_and_a_miss_keeps_a_hand_held_photo(mask_store):
    landscape = Image.new("RGB", (800, 600), "skyblue")
    landscape.paste(draw_trap_frame(1, {}).crop((0, 276, 768, 576)).resize((800, 300)), (0, 300))
    rows = [
        write_image("small.jpg", draw_animal(0, 0)[0]),
        write_image("large.jpg", draw_animal(1, 0)[0].resize((640, 530))),
        write_image("boxed.jpg", draw_trap_frame(0, {}), box="10 50 200 200"),
        write_image("missed.jpg", landscape, []),
    ]
    assert find_animals(create_dataset(rows), mask_store) == 4 * [[WHOLE_PHOTO]]
    assert not list(Path().glob("*.json")), "the detector must have run on missed.jpg"


def test_a_miss_keeps_a_steady_burst_that_has_no_banner(mask_store):
    frames = [draw_trap_frame(0, {}, exposure).crop((0, 64, 768, 576)) for exposure in (1, 0.98, 0.96)]
    rows = [write_image(f"{i}.jpg", frame, [], encounter="a") for i, frame in enumerate(frames)]
    gallery = create_dataset([write_image("gallery.jpg", draw_animal(0, 0)[0])])
    assert find_animals(create_dataset(rows), mask_store, context=gallery) == 3 * [[WHOLE_PHOTO]]


def test_a_context_photo_may_be_removed_between_two_queries(mask_store):
    frames = [draw_trap_frame(0, {}, exposure).crop((0, 64, 768, 576)) for exposure in (1, 0.98, 0.9, 0.96)]
    rows = [write_image(f"{i}.jpg", frame, [], encounter="a") for i, frame in enumerate(frames)]
    gallery = create_dataset(rows[:2])
    mask_store.frame_store.load_pixel_sizes(gallery)
    Path("0.jpg").unlink()
    animals = find_animals(queries := create_dataset(rows[2:]), mask_store, context=gallery)
    assert all(animals) and animals == find_animals(queries, mask_store, context=gallery.select([1]))


def test_a_detector_can_be_turned_off_and_its_errors_name_it(mask_store):
    dataset = create_dataset([write_image("a.jpg", draw_trap_frame(0, {}), [[10, 10, 200, 200]])])
    with pytest.raises(UserError, match=r"RecordedDetector.*fractions of the image"):
        find_animals(dataset, mask_store)
    Path("settings.ini").write_text("[wildnb]\ndetector = none\n")
    assert find_animals(dataset, MaskStore(load_workspace())) == [[WHOLE_PHOTO]]


def test_identify_gives_each_animal_a_row_and_enrols_only_the_boxes_that_tell_animals_apart(mask_store):
    rows = [write_image(f"herd/{i}.jpg", draw_animal(i, 0)[0], identity=f"animal-{i}") for i in (1, 2)]
    pd.DataFrame(rows).to_csv("herd/metadata.csv", index=False)
    write_image("card/a.jpg", draw_trap_frame(0, {1: (20, 60), 2: (440, 330)}), [get_box(20, 60), get_box(440, 330)])
    write_image("card/b.jpg", draw_trap_frame(0, {3: (60, 330)}, 0.9), [get_box(60, 330)])
    write_image("card/c.jpg", draw_trap_frame(0, {}, 0.8), [])
    catalogue = Catalogue("herd", recipe="none")
    predictions = catalogue.identify("card", "results")
    photos = pd.read_csv("results/photos.csv", dtype=str).fillna("")
    assert photos["path"].tolist() == ["a.jpg", "a.jpg", "b.jpg", "c.jpg"] and photos["encounter"].is_unique
    assert (photos["decision"] == "no_animal").tolist() == [False, False, False, True]
    assert (photos["box"] != "").tolist() == [True, True, False, False]
    assert (photos["crop_box"] != "").tolist() == [False, False, True, False]
    assert predictions.matches.iloc[:, 0].tolist() == 4 * ["a.jpg"] + 2 * ["b.jpg"]
    assert predictions.queries
    crop_hash = predictions.queries.crop_hashes[2]
    with Image.open(f"results/wildnb-pictures/{crop_hash}.jpg") as picture:
        assert picture.width / picture.height == pytest.approx(4 / 3, abs=0.05)
    assert crop_hash != predictions.queries.sample_hashes[2] and crop_hash in Path("results/report.html").read_text()

    photos.assign(decision=3 * ["new"] + ["no_animal"], identity=[*"xyz", ""]).to_csv("reviewed.csv", index=False)
    assert catalogue.enrol("reviewed.csv").photos == 3
    metadata = pd.read_csv("herd/metadata.csv", dtype=str).fillna("")
    assert metadata["box"].tolist() == ["", "", *photos["box"][:2], ""]
    assert not metadata.columns.str.contains("crop|coat").any()


def test_detr_equals_the_implementation_of_transformers(workspace):
    from transformers import DetrForObjectDetection

    pixels = torch.randn(1, 3, 96, 160, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = DetrForObjectDetection.from_pretrained(DETR.source).eval()(pixels)
    logits, boxes = DetrDetector(workspace.weights).forward(pixels)
    torch.testing.assert_close(logits, expected.logits[0], atol=2e-3, rtol=0)
    torch.testing.assert_close(boxes, expected.pred_boxes[0], atol=2e-4, rtol=0)
