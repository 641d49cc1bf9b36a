"""Each layout of the registry, on a few generated images."""

import json
import shutil
from functools import cache

import numpy as np
import pandas as pd
import pytest
from metadata_files import invoke_command
from PIL import Image
from pycocotools import mask as coco
from support import read_json, slow

from wildnb.data.dataset import ReidDataset
from wildnb.data.demo import draw_animal
from wildnb.data.registry import load_registry
from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.prepare_dataset import prepare_dataset
from wildnb.pipeline.runs import Pipeline, evaluate_pipeline
from wildnb.utils.errors import UserError
from wildnb.utils.settings import load_workspace

draw_cached_animal = cache(draw_animal)


@pytest.fixture
def registry(workspace):
    return load_registry(workspace)


def write_download(root, pattern, individual_count=2, encounter_count=3):
    "Write generated images to the paths that `pattern` gives, and return their metadata. PNG files are transparent."
    rows = []
    for individual, encounter in np.ndindex(individual_count, encounter_count):
        (image, mask), path = draw_cached_animal(individual, encounter), pattern.format(f"{individual}-{encounter}")
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (Image.merge("RGBA", [*image.split(), mask]) if path.endswith(".png") else image).save(root / path)
        run_lengths = coco.encode(np.asfortranarray(np.asarray(mask) > 127, np.uint8))
        encoded_mask = json.dumps({"size": run_lengths["size"], "counts": run_lengths["counts"].decode()})
        rows.append({"path": path, "identity": f"n{individual}", "visit": encounter, "mask": encoded_mask})
    return pd.DataFrame(rows)


def get_split_sizes(key):
    dataset = Pipeline(PipelineConfig(key, protocol="legacy"), load_workspace()).dataset
    assert 0.1 < (np.asarray(dataset[0].mask) > 0).mean() < 0.9
    return len(dataset.get_indices("train")), len(dataset.get_indices("test"))


def test_wildlifereid_10k_from_its_download(registry, workspace):
    root = workspace.data_root / "WildlifeReID-10k"
    entries = [entry for entry in registry.values() if entry.directory == root and entry.masked_images]
    parts = [
        write_download(root, f"images/{entry.name}/beluga/{{}}.jpg").assign(dataset=entry.name) for entry in entries
    ]
    parts.append(write_download(root, "images/BelugaID/private/{}.jpg").assign(dataset="BelugaID"))
    pd.concat(parts)[["path", "identity", "dataset"]].assign(split="test").to_csv(root / "metadata.csv", index=False)

    with pytest.raises(UserError, match="wildnb prepare --dataset nyala"):
        invoke_command("check", "--dataset", "nyala")
    assert "metadata_no_background/metadata_NyalaData.csv" in invoke_command("prepare", "--dataset", "nyala")
    for entry in entries:
        prepare_dataset(entry, workspace)
    assert len(entries) == 12 and {get_split_sizes(entry.key) for entry in entries} == {(4, 2)}
    assert invoke_command("datasets").count(" present ") == 12


@pytest.mark.parametrize("prefix", ["images", "masked_images", "/elsewhere/masked_images", "masked_images/.."])
def test_a_premasked_dataset_never_reads_the_original_images(prefix, registry):
    entry = registry["zindi"]
    metadata = write_download(entry.directory, "images/Z/{}.jpg").assign(split="train")
    entry.metadata_path.parent.mkdir()
    metadata.assign(path=metadata["path"].str.replace("images", prefix)).to_csv(entry.metadata_path, index=False)
    with pytest.raises(UserError, match="masked_images/Z/0-0"):
        ReidDataset.from_path("zindi")

    shutil.copytree(entry.directory / "images", entry.directory / "masked_images")
    (entry.directory / "masked_images/Z/1-1.jpg").unlink()
    dataset = ReidDataset.from_path("zindi")
    assert dataset.unreadable["path"].tolist() == ["masked_images/Z/1-1.jpg"]
    assert all("/masked_images/" in file for file in dataset.get_column("file"))


@slow
def test_czechlynx(registry, workspace, home, tmp_path):
    root = workspace.data_root / "CzechLynx_v2"
    metadata = write_download(root, "CzechLynx/{}.jpg", 4, 4).rename(columns={"identity": "unique_name"})
    dates = [f"{9 - visit:02d}-{visit + 1:02d}-2021" for visit in metadata["visit"]]
    metadata = metadata.assign(encounter=metadata.index, source="north", date=dates)
    metadata["split-time_closed"] = np.where(metadata["visit"] < 3, "train", "test")
    metadata["split-time_open"] = np.where(metadata["unique_name"] < "n2", "train", "test")
    metadata.to_csv(root / "CzechLynxDataset-Metadata-Real.csv", index=False)
    prepare_dataset(registry["czechlynx_unseen_eval"], workspace)
    keys = ["czechlynx_closed", "czechlynx_open", "czechlynx_unseen_eval"]
    assert [get_split_sizes(key) for key in keys] == [(12, 4), (8, 8), (2, 6)]

    for step in ("view", "cache", "submit"):
        invoke_command("mine", step, "--dataset", "czechlynx_closed", "--local")
    assert sorted(path.name for path in home.glob("views/czechlynx_closed/legacy/*/")) == ["test", "train", "val"]
    directory = home / "mining-outputs/czechlynx-time-closed/legacy/patch"
    index_paths = [directory / f"strong-matches_{split}_combined.json" for split in ("train", "val", "test")]
    assert [len(read_json(path)) for path in index_paths] == [12, 4, 4]

    with pytest.raises(UserError, match=r"evaluation only\. Mine czechlynx_open"):
        invoke_command("mine", "plan", "--dataset", "czechlynx_unseen_eval")
    config = PipelineConfig("czechlynx_unseen_eval", steps=1)
    assert evaluate_pipeline(config, tmp_path, workspace).metrics["adapted"]["queries"] == 6
    training_record = Pipeline(config, workspace).factory.selection_stage.result.read_training_record()
    expected = Pipeline(PipelineConfig("czechlynx_open"), workspace).factory.get_index_stage().path
    assert training_record["index"] == str(expected)


def test_salamander_from_a_download_in_another_directory(registry, workspace, tmp_path):
    metadata = write_download(root := tmp_path / "animal-clef", "images/SalamanderID2025/database/images/{}.jpg")
    dates = [f"2020-0{visit + 1}-01" for visit in metadata["visit"]]
    metadata.assign(dataset="SalamanderID2025", split="database", date=dates).to_csv(root / "metadata.csv", index=False)
    expected = sorted(root.rglob("*"))
    prepare_dataset(registry["salamander"], workspace, root)
    assert get_split_sizes("salamander") == (4, 2) and sorted(root.rglob("*")) == expected


def test_jaguar(registry, workspace):
    metadata = write_download(root := workspace.data_root / "jaguar", "train/train/{}.png")
    columns = {"filename": metadata["path"].str.removeprefix("train/train/"), "ground_truth": metadata["identity"]}
    pd.DataFrame(columns).to_csv(root / "train.csv", index=False)
    prepare_dataset(registry["jaguar"], workspace)
    assert get_split_sizes("jaguar") == (4, 2)


def test_an_entry_in_the_settings(dataset_directory, tmp_path):
    (tmp_path / "settings.ini").write_text(f"[dataset.custom]\nroot = {dataset_directory}\nsheet = metadata.csv\n")
    assert get_split_sizes("custom") == (16, 8)
    output = invoke_command("mine", "plan", "--dataset", "custom", "--backend", "xfeat")
    assert "datasets/custom/indices/xfeat/" in output


def test_adafreq_datasets(registry, workspace):
    entries = [entry for key, entry in registry.items() if key.startswith("adafreq_")]
    root, names = workspace.data_root / "WildlifeReID-10k", [entry.name for entry in entries if entry.name]
    parts = [write_download(root, f"images/{name}/{{}}.jpg").assign(dataset=name) for name in names]
    pd.concat(parts)[["path", "identity", "dataset"]].to_csv(root / "metadata.csv", index=False)
    root = workspace.data_root / "ELPephants"
    for index, path in enumerate(write_download(root, "images/{}.jpg")["path"]):
        (root / path).rename(root / f"images/{index // 3}_A name_left side_{index}.jpg")
    for entry in entries:
        prepare_dataset(entry, workspace)
        dataset = ReidDataset.from_path(entry.key)
        assert (len(dataset), dataset.identity_count, dataset.source.premasked) == (6, 2, False)
