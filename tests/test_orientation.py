"""The decisions of `orient_animals`, on ellipses whose colors encode the body axes, with colors as the tokens."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from wildnb.data.dataset import ReidDataset
from wildnb.data.images import MaskedImage
from wildnb.data.padding import find_padding
from wildnb.detection.foreground import ClusteringSegmenter
from wildnb.retrieval.mask_store import MaskStore
from wildnb.retrieval.orientation import orient_animals


class ColorNetwork:
    "Returns each patch's mean color as its token, and attends to what is not blue."

    image_count = 0

    def __call__(self, images):
        self.image_count += len(images)
        colors = F.avg_pool2d(images, 14).flatten(2).mT
        return F.pad(colors, (0, 1, 1, 0), value=5), -colors[..., 2]  # with a constant class token


class ColorSegmenter(ClusteringSegmenter):
    def compute_position_basis(self):
        return torch.zeros(1, 4)


def create_mask_store(workspace):
    mask_store = MaskStore(workspace)
    mask_store.segmenter = ColorSegmenter(ColorNetwork())
    return mask_store


def draw_ellipse(degrees, seed):
    "Draw an ellipse that is rotated counterclockwise, in which red grows to the right and green upward."
    y, x = np.mgrid[48:-48:-1, -60:60]
    points = (x + 1j * y) * np.exp(-1j * np.radians(degrees))
    x, y = points.real / 44, points.imag / 30
    pixels = np.where((x**2 + y**2 < 1)[..., None], np.dstack([128 + 90 * x, 128 + 90 * y, 0 * x]), [128, 128, 255])
    return Image.fromarray(np.random.default_rng(seed).normal(pixels, 3).clip(0, 255).astype(np.uint8))


def write_dataset(directory, angles, seed=0):
    directory.mkdir(exist_ok=True)
    for index, angle in enumerate(angles):
        draw_ellipse(angle, [seed, index]).save(directory / f"{index}.png")
    paths = [f"{index}.png" for index in range(len(angles))]
    pd.DataFrame({"path": paths, "identity": paths, "split": "train"}).to_csv(directory / "metadata.csv", index=False)
    return ReidDataset.from_path(directory)


def compute_max_error(angles, expected):
    return np.abs((angles - expected + 180) % 360 - 180).max()


@pytest.fixture
def mask_store(workspace, tmp_path):
    return create_mask_store(replace(workspace, home=tmp_path / "cache"))


@pytest.fixture
def gallery(tmp_path, mask_store):
    return orient_animals(write_dataset(tmp_path / "gallery", np.linspace(-8, 8, 10)), mask_store)


def test_an_upright_gallery_keeps_its_hashes_and_costs_one_pass_per_image(gallery, mask_store):
    assert list(gallery.crop_hashes) == list(gallery.sample_hashes)
    assert mask_store.segmenter.network.image_count == len(gallery)


def test_queries_are_rotated_to_the_gallery_and_the_passes_are_cached(gallery, mask_store, tmp_path):
    angles = np.array([5, 50, -90, 170])
    queries = orient_animals(write_dataset(tmp_path / "queries", angles, 1), mask_store, reference=gallery)
    assert queries.crop_angles[0] == 0 and compute_max_error(queries.crop_angles, -angles) <= 10
    other_store = create_mask_store(mask_store.workspace)
    assert list(orient_animals(queries, other_store, reference=gallery).crop_hashes) == list(queries.crop_hashes)
    other_store.load_images(queries, range(4))
    assert other_store.segmenter.network.image_count == 0


def test_a_gallery_at_any_angle_is_aligned_and_keeps_its_angles_as_it_grows(mask_store, tmp_path):
    angles = np.arange(16) * 137 % 360
    dataset = write_dataset(tmp_path / "gallery", angles)
    smaller = orient_animals(dataset.select(slice(12)), mask_store)
    larger = orient_animals(dataset, create_mask_store(mask_store.workspace))
    assert list(larger.crop_angles[:12]) == list(smaller.crop_angles)
    directions = angles + larger.crop_angles
    assert compute_max_error(directions, directions[0]) <= 15
    query = orient_animals(write_dataset(tmp_path / "queries", [200], 1), mask_store, reference=larger)
    assert compute_max_error(200 + query.crop_angles, directions[0]) <= 15


def test_rows_that_are_not_rotated(gallery, mask_store, tmp_path):
    queries = write_dataset(tmp_path / "queries", [90, 90], 1)
    weighted = orient_animals(queries.with_crops(coat_weights=[0, 1]), mask_store, reference=gallery)
    assert list(weighted.crop_angles) == [0, 270]
    assert not orient_animals(queries, mask_store).crop_angles.any()
    assert not orient_animals(queries, mask_store, reference=gallery.select(slice(3))).crop_angles.any()
    assert not len(orient_animals(queries.select([]), mask_store, reference=gallery))
    any_rotation = replace(queries, source=replace(queries.source, rotation_count=12))
    assert not orient_animals(any_rotation, mask_store, reference=gallery).crop_angles.any()


def test_a_gallery_without_its_files_is_a_reference_only_if_its_slopes_are_stored(gallery, mask_store, tmp_path):
    queries = write_dataset(tmp_path / "queries", [90], 1)
    for path in gallery.get_column("file"):
        Path(path).unlink()
    assert orient_animals(queries, mask_store, reference=gallery).crop_angles[0] == 270
    empty_store = create_mask_store(replace(mask_store.workspace, home=tmp_path / "empty"))
    assert orient_animals(queries, empty_store, reference=gallery).crop_angles[0] == 0


@pytest.mark.parametrize("color", ["black", "grey", "white"])
def test_the_padding_of_a_jpeg_is_found_and_is_not_foreground(color, mask_store):
    file = io.BytesIO()
    draw_ellipse(0, 0).resize((480, 384)).rotate(40, expand=True, fillcolor=color).save(file, "JPEG")
    image = Image.open(file)
    assert abs(find_padding(image).angle - 50) <= 1
    (mask,), _ = mask_store.segmenter.segment([MaskedImage(image)])
    assert mask[8, 8] > 0.5 and not mask[::15, ::15].any()
