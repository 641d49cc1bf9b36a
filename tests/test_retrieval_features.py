"""The feature store: rotation, and a gallery that stays in memory or has no image files."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from support import write_frame

from wildnb.catalogue.decisions import OpenSetClassifier
from wildnb.catalogue.predictions import predict, read_queries
from wildnb.data.dataset import ReidDataset, open_dataset
from wildnb.data.demo import make_demo
from wildnb.data.registry import find_source
from wildnb.models.base import create_model
from wildnb.retrieval.calibration import Calibration, IdentityScorer
from wildnb.retrieval.cascade import build_cascade
from wildnb.retrieval.feature_store import FeatureStore, unrotate_points
from wildnb.retrieval.mask_store import MaskStore


def create_store(workspace):
    return FeatureStore(create_model("patch"), MaskStore(workspace), workspace)


def test_a_rotated_image_scores_as_it_did_upright(workspace):
    dataset, store = ReidDataset.from_path(make_demo(Path("animals"), 1, 3, masks=True)), create_store(workspace)
    indices0, indices1 = np.array([0, 2, 0]), np.array([1, 1, 2])
    store.bind(dataset).extract_missing()
    upright_scores = store.bind(dataset).score_pairs(indices0, indices1)

    for path in (dataset.get_column("file")[0], dataset.get_column("mask")[0]):
        Image.open(path).rotate(-90, expand=True).save(path)
    features = store.bind(open_dataset(replace(dataset.source, rotation_count=4), workspace))
    features.extract_missing()
    assert features.find_best_angles(indices0, indices1).tolist() == [90, 0, 90]
    assert np.allclose(features.score_pairs(indices0, indices1), upright_scores, atol=0.02)


def test_points_of_a_rotated_image_map_back():
    image = Image.new("L", (200, 100))
    image.paste(255, (148, 18, 152, 22))
    pixels = np.asarray(image.rotate(60, expand=True))
    point = (np.argwhere(pixels).mean(0) / pixels.shape)[::-1]
    assert np.allclose(unrotate_points(point, 60, image.size), [0.75, 0.2], atol=0.02)


def test_an_imported_gallery_needs_no_image_and_is_hashed_once(workspace, tmp_path, monkeypatch):
    def identify(classifier, query_path, workspace):
        source = find_source(query_path)
        return predict(classifier, source, read_queries(source, workspace), workspace)

    def create_classifier(store):
        return OpenSetClassifier(IdentityScorer(build_cascade(store), gallery), Calibration(encounter_count=20))

    gallery, store = ReidDataset.from_path(make_demo(Path("animals"), 3, 1, masks=True)), create_store(workspace)
    query_paths = [write_frame(Path(f"queries/{label}.jpg"), label) for label in (1, 50)]
    expected = identify(create_classifier(store), query_paths[0], workspace)
    store.export_features(gallery, tmp_path / "saved")
    shutil.rmtree("animals")

    other_workspace = replace(workspace, home=tmp_path / "other")
    (store := create_store(other_workspace)).import_features(tmp_path / "saved")
    classifier = create_classifier(store)
    predictions = identify(classifier, query_paths[0], other_workspace)
    assert predictions.matches.equals(expected.matches) and predictions.decisions.equals(expected.decisions)
    assert "1 photo" in predictions._repr_html_() and "<img" not in predictions._repr_html_()

    hashed_sizes = []
    monkeypatch.setattr(ReidDataset, "compute_hash", lambda dataset: hashed_sizes.append(len(dataset)))
    assert len(identify(classifier, query_paths[1], other_workspace).matches) == 3 and hashed_sizes == [1]
    query_paths[1].write_bytes(b"")
    assert identify(classifier, query_paths[1], other_workspace).summary() == "1 photo: 1 unreadable."


def test_the_anchors_score_compares_only_the_patches_that_have_weight(workspace):
    store = create_store(workspace)
    store.model.set_trainable_layers("both")
    store.model.add_fine_encoder((224, 160))
    store.model.eval()
    features = store.bind(ReidDataset.from_path(make_demo(Path("animals"), 1, 3, masks=True)))
    features.extract_missing()
    _, descriptors, weights, _ = features.load([0, 2])
    assert descriptors.shape[1] == 512 and not weights[:, 128:].any()
    cosines = descriptors[0, :128] @ descriptors[1, :128].T
    expected = (cosines.amax(1) @ weights[0, :128] + cosines.amax(0) @ weights[1, :128]) / 2
    assert np.allclose(features.score_pairs(np.array([0]), np.array([2]), scorer="anchors"), expected, atol=1e-5)
