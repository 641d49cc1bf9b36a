"""Frames of one sighting never validate one another, also in a catalogue of paths and identities alone."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from wildnb.data.dataset import build_unverified_dataset, find_related
from wildnb.data.registry import DatasetSource
from wildnb.data.schema import create_metadata
from wildnb.retrieval.appearance_groups import group_by_appearance

SIGHTING_IDS = np.arange(120) // 4  # ten individuals with three sightings of four frames each


def create_gallery(**columns):
    rng = np.random.default_rng(0)
    embeddings = rng.normal(size=(30, 2000))[SIGHTING_IDS] + 0.2 * rng.normal(size=(120, 2000))
    rows = {"path": [f"{index}.jpg" for index in range(120)], "identity": [f"id{n // 3}" for n in SIGHTING_IDS]}
    metadata = create_metadata(pd.DataFrame(rows | {"split": "train"} | columns))
    dataset = build_unverified_dataset(DatasetSource("example", Path()), metadata)
    return dataset, group_by_appearance(dataset, SimpleNamespace(load_global_descriptors=lambda *_: embeddings))


def test_a_sighting_is_held_out_whole_and_never_matched_with_itself():
    gallery = create_gallery()[1].with_validation()
    validation_indices, train_indices = gallery.get_indices("val"), gallery.get_indices("train")
    assert len(validation_indices) >= 20
    assert not set(SIGHTING_IDS[validation_indices]) & set(SIGHTING_IDS[train_indices])
    is_related = find_related(gallery.select(validation_indices), gallery)
    assert is_related[SIGHTING_IDS[validation_indices, None] == SIGHTING_IDS].all() and is_related.mean() < 0.05


def test_the_groups_survive_rebuilding_the_dataset():
    gallery = create_gallery()[1]
    assert (gallery.with_metadata(gallery.metadata).occasion_ids == gallery.occasion_ids).all()


def test_stated_encounters_and_dates_are_not_overruled():
    for columns in ({"encounter": [f"visit-{index}" for index in range(120)]}, {"date": "2024-05-06"}):
        dataset, gallery = create_gallery(**columns)
        assert gallery.compute_hash() == dataset.compute_hash()
