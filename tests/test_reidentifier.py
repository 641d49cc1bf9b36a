"""A fitted model stays in memory, travels to another machine, and accepts new gallery images."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from support import read_json

import wildnb
from wildnb import Catalogue, ReidDataset, Reidentifier, UserError
from wildnb.data.dataset import CROP_COLUMNS
from wildnb.data.demo import draw_animal
from wildnb.models.base import load_model
from wildnb.utils.io import hash_file


@pytest.fixture(scope="module")
def saved(synthetic_dataset_directory, share_caches, tmp_path_factory):
    "A trained model's directory, and its matches for the dataset's queries."
    directory = tmp_path_factory.mktemp("saved")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("WILDNB_HOME", str(directory / "home"))
        share_caches(directory / "home", ["masks", "features"])
        dataset_directory = shutil.copytree(synthetic_dataset_directory, directory / "animals")
        metadata = pd.read_csv(dataset_directory / "metadata.csv").assign(latitude="-1.2345")
        # With one encounter of each individual none validates, so the adapted model is always selected.
        metadata.loc[metadata["split"] == "train", "encounter"] = metadata["identity"]
        metadata.to_csv(dataset_directory / "metadata.csv", index=False)
        reidentifier = Reidentifier(steps=2, batch_size=2).fit(dataset_directory)
        matches = reidentifier.predict(dataset_directory).matches
        reidentifier.save(directory / "model")
    for name in ("home", "animals"):
        shutil.rmtree(directory / name)
    return directory / "model", matches


@pytest.fixture
def model_directory(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / "model")


def test_a_saved_model_predicts_the_same_with_no_cache_and_no_gallery_images(
    saved, model_directory, dataset_directory, monkeypatch
):
    reidentifier = Reidentifier.load(model_directory)
    assert reidentifier.model.supports_alignment
    monkeypatch.setattr("wildnb.models.base.load_model", None)  # it stays in memory
    shutil.rmtree(model_directory)
    pd.testing.assert_frame_equal(reidentifier.predict(dataset_directory).matches, saved[1])
    metrics, best = reidentifier.evaluate(dataset_directory), saved[1].query("rank == 1")
    assert metrics["top1"] == np.mean([identity in path for path, identity in best[["path", "identity"]].to_numpy()])

    image = draw_animal(77, 0)[0]
    new_images = ReidDataset.from_images([image], identities=["Imani"])
    assert len(reidentifier.add_to_gallery(new_images).add_to_gallery(new_images).gallery) == 17
    assert reidentifier.predict([image]).decisions["identity"].tolist() == ["Imani"]
    with pytest.raises(UserError, match="has no name"):
        reidentifier.add_to_gallery([image])
    with pytest.raises(UserError, match="under another name"):
        reidentifier.add_to_gallery(ReidDataset.from_images([image], identities=["Amani"]))
    monkeypatch.setattr("wildnb.models.base.load_model", load_model)
    assert "Imani" in Reidentifier.load(reidentifier.save(model_directory)).gallery.get_column("identity")
    assert "Imani" in reidentifier.predict([image])._repr_html_()


@pytest.mark.usefixtures("shared_features")
def test_a_saved_model_is_a_checkpoint(saved, model_directory, dataset_directory, home):
    catalogue = Catalogue(dataset_directory, checkpoint=model_directory)
    pd.testing.assert_frame_equal(catalogue.identify(dataset_directory).matches, saved[1])
    classifier = catalogue.reidentifier.classifier
    catalogue.identify(dataset_directory / "photos/animal-00-5.jpg")
    assert catalogue.reidentifier.classifier is classifier and not (home / "models").exists()

    training_images = pd.DataFrame({"path": [dataset_directory / "photos/animal-00-0.jpg"], "identity": "animal-00"})
    with pytest.raises(UserError, match="trained on"):
        catalogue.reidentifier.evaluate(training_images)


def test_a_model_that_release_0_6_saved_predicts_grows_and_saves(model_directory, dataset_directory):
    "That release had no crops, no stations, no texture stages and one global descriptor. The images are absent."
    gallery, record = (read_json(model_directory / name) for name in ("gallery.json", "reidentifier.json"))
    gallery["rows"] = {name: cells for name, cells in gallery["rows"].items() if name not in ("station", *CROP_COLUMNS)}
    (model_directory / "gallery.json").write_text(json.dumps(gallery))
    for pattern in ("masks/*/slopes", "masks/*/embeddings", "features/texture-*"):
        (path,) = model_directory.glob(pattern)
        shutil.rmtree(path)
    record["stages"] = [stage for stage in record["stages"] if stage["model"] == "patch"]
    paths = {name: model_directory / name for name in record["files"]}
    record["files"] = {name: hash_file(path) for name, path in paths.items() if path.exists()}
    (model_directory / "reidentifier.json").write_text(json.dumps(record))

    reidentifier, image = Reidentifier.load(model_directory), draw_animal(77, 0)[0]
    assert len(reidentifier.predict(dataset_directory / "photos/animal-00-5.jpg").matches) == 4
    reidentifier.add_to_gallery(ReidDataset.from_images([image], identities=["Imani"]))
    matches = Reidentifier.load(reidentifier.save(model_directory)).predict([image.rotate(1)]).matches
    assert len(matches) == 5 and matches["identity"][0] == "Imani"


def test_the_saved_records_hold_no_other_column_and_no_absolute_path(saved):
    directory = saved[0]
    text = "".join(path.read_text() for path in directory.glob("*.json"))
    assert "-1.2345" not in text and str(directory.parent) not in text
    assert set(read_json(directory / "reidentifier.json")) == {
        *("format", "stages", "why", "adapted_to", "labels", "seen", "options", "burst", "new_share"),
        *("calibration", "calibrated_with", "files"),
    }
    assert {"path", "identity", "file", "image_hash", "sample_hash"} < set(
        read_json(directory / "gallery.json")["rows"]
    )


def test_mistakes_with_a_saved_model_lose_nothing(model_directory, dataset_directory):
    reidentifier, paths = Reidentifier.load(model_directory), sorted(dataset_directory.rglob("*"))
    with pytest.raises(UserError, match="not part of a saved model"):
        reidentifier.save(dataset_directory)
    assert sorted(dataset_directory.rglob("*")) == paths
    with pytest.raises(UserError, match="has no reidentifier"):
        Reidentifier.load(dataset_directory)

    record = read_json(record_path := model_directory / "reidentifier.json")
    for changes, message in [({"options": {"backend": "mine.py:spec"}}, "names code"), ({"format": 99}, "Upgrade")]:
        record_path.write_text(json.dumps(record | changes))
        with pytest.raises(UserError, match=message):
            Reidentifier.load(model_directory)
    record_path.write_text(json.dumps(record))
    (model_directory / "model.safetensors").write_bytes(b"truncated")
    with pytest.raises(UserError, match=r"model\.safetensors is missing or damaged"):
        Reidentifier.load(model_directory)


def test_a_saved_model_can_replace_itself_in_the_working_directory(model_directory, dataset_directory, monkeypatch):
    monkeypatch.chdir(model_directory)
    Reidentifier.load(".").save(".")
    assert Reidentifier.load(".", image_root=dataset_directory).gallery[0].mask


@pytest.mark.usefixtures("shared_features")
def test_an_initial_checkpoint_is_kept_unless_it_is_beaten(saved, model_directory, dataset_directory, monkeypatch):
    monkeypatch.setattr("wildnb.training.selection.measure_cascade", lambda *_: {"top1": 1, "reciprocal_rank": 1})
    metadata = pd.read_csv(dataset_directory / "metadata.csv").replace({"split": {"test": "val"}})
    gallery = ReidDataset.from_dataframe(metadata.groupby(["identity", "split"]).head(1), root=dataset_directory)
    reidentifier = Reidentifier(initial_checkpoint=model_directory, steps=1, batch_size=1).fit(gallery)
    assert reidentifier.model.checkpoint_path.read_bytes() == (model_directory / "model.safetensors").read_bytes()
    with pytest.raises(UserError, match="Give it as checkpoint"):
        Reidentifier(initial_checkpoint=model_directory, recipe="none")


def test_separate_tables_exclude_a_shared_encounter(dataset_directory):
    metadata = (
        pd.read_csv(dataset_directory / "metadata.csv").groupby("identity").head(2).drop(columns=["mask", "split"])
    )
    metadata = metadata.assign(
        path=[dataset_directory / path for path in metadata["path"]], encounter=metadata["identity"], date=""
    )
    queries, gallery = metadata[::2], metadata[1::2]
    assert wildnb.evaluate_scores(np.eye(4), queries.drop(columns="encounter"), gallery)["top1"] == 1
    assert wildnb.evaluate_scores(np.eye(4), queries, gallery)["top1"] == 0


def test_a_model_that_was_built_by_hand_gives_its_own_embedding(dataset_directory):
    spec = wildnb.ModelSpec("constant", wildnb.EmbeddingModel)
    model = wildnb.EmbeddingModel(spec, lambda images, device: torch.tensor([[3.0, 4.0]] * len(images)))
    assert np.allclose(wildnb.compute_embeddings(dataset_directory, model), [0.6, 0.8])


@pytest.mark.usefixtures("shared_features")
def test_a_dataset_with_no_split_is_fitted_whole(dataset_directory):
    metadata = pd.read_csv(dataset_directory / "metadata.csv").drop(columns="split").groupby("identity").head(3)
    dataset = ReidDataset.from_dataframe(metadata, root=dataset_directory)
    assert len(dataset.get_indices("test")) and len(Reidentifier(recipe="none").fit(dataset).gallery) == 12


def test_a_changed_model_object_gets_new_features(dataset_directory):
    images, model = sorted(dataset_directory.glob("photos/*.jpg"))[:2], wildnb.create_model()
    embeddings = wildnb.compute_embeddings(images)
    assert np.allclose(wildnb.compute_embeddings(images[::-1], model), embeddings[::-1], atol=1e-6)
    with torch.no_grad():
        next(model.parameters()).neg_()
    assert not np.allclose(wildnb.compute_embeddings(images, model), embeddings, atol=1e-3)


def test_the_random_miner_is_not_imported_as_user_code(dataset_directory):
    assert Reidentifier(miner="random", steps=1).needs_training(dataset_directory)
