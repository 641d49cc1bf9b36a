"""AdaFreq, through its commands and on real weights."""

import os
import shutil
import signal
import subprocess
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file
from sklearn.metrics import average_precision_score, coverage_error
from sklearn.neighbors import NearestNeighbors
from support import BIN_DIRECTORY, get_error_message, read_json, read_trained_weights, run_wildnb, slow, wait_until

from wildnb.data.dataset import ReidDataset
from wildnb.data.demo import draw_animal
from wildnb.models.adafreq import AdaFreq, load_adafreq
from wildnb.models.adafreq_config import ADAFREQ_PRESETS, read_adafreq_record
from wildnb.models.base import load_model
from wildnb.models.registry import get_adafreq_spec, get_model_spec
from wildnb.ops.transforms import to_tensor
from wildnb.pipeline.adafreq import (
    AdaFreqPipeline,
    build_metrics_table,
    create_study_stage,
    list_study_runs,
    select_valid_queries,
    split_dataset,
)
from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.runs import Pipeline
from wildnb.retrieval.feature_store import FeatureStore
from wildnb.retrieval.mask_store import MaskStore
from wildnb.training.adafreq_options import AdaFreqOptions
from wildnb.training.adafreq_task import AdaFreqTask, get_checkpoint_path, measure_embeddings, train_adafreq
from wildnb.utils.errors import UserError
from wildnb.utils.io import hash_file, hash_values
from wildnb.utils.settings import load_workspace
from wildnb.utils.storage import save_arrays

SMALL_CONFIG = replace(ADAFREQ_PRESETS["laptop"], image_size=28, frozen_block_count=11, steps=1)


@pytest.fixture
def dataset(dataset_directory):
    return ReidDataset.from_path(dataset_directory)


def create_pipeline(dataset_path, **options):
    return AdaFreqPipeline(AdaFreqOptions(dataset_path, **{"device": "cpu"} | options), load_workspace())


def write_authors_layout(directory, first_animal):
    "Write two training identities, of which one has a single image, two test identities, and a junk image."
    images = {"train": [(0, 0), (0, 1), (1, 0)], "test": [(2, 0), (2, 1), (3, 0), (3, 1), (-1, 0)]}
    for split, identity_camera_pairs in images.items():
        (directory / split).mkdir(parents=True)
        for identity, camera in identity_camera_pairs:
            draw_animal(first_animal + identity, camera)[0].save(directory / split / f"{identity}_c{camera}s1.jpg")
    return directory


def test_the_presets_have_the_hashes_that_name_stored_models():
    hashes = {name: hash_values(config.to_record()) for name, config in ADAFREQ_PRESETS.items()}
    assert hashes == {"paper": "b2b03e1b2906635e", "laptop-0.4": "6b2339114064d4dc", "laptop": "4193cbdff4102a27"}


def test_a_released_model_is_found_unless_another_preset_is_named(dataset_directory, tmp_path):
    def store_model(preset):
        pipeline = create_pipeline(dataset_directory, preset=preset, steps=0)
        path = get_checkpoint_path(pipeline.training_sets, pipeline.config, pipeline.workspace, protocol="disjoint")
        save_arrays(path, {}, method="adafreq", preset=preset)

    def get_stored_preset(**options):
        path = create_pipeline(dataset_directory, steps=0, **options).train(tmp_path / "out")
        return read_adafreq_record(path).get("preset")

    store_model("laptop-0.4")
    assert get_stored_preset() == "laptop-0.4"
    assert get_stored_preset(preset="laptop") is None  # trained anew
    assert (get_stored_preset(), get_stored_preset(preset="laptop-0.4")) == (None, "laptop-0.4")


def test_each_branch_option_changes_only_its_own_loss_terms(dataset, workspace):
    config = replace(SMALL_CONFIG, identities_per_batch=2, images_per_identity=2, branch_positions="own")
    task = AdaFreqTask([(dataset, np.arange(12))], config, workspace, "cpu")
    decoded, network = task.sample_batch(0, np.random.default_rng(0)), task.network
    batch = task.augment_batch(decoded)

    @torch.no_grad()
    def compute_terms(**changes):
        network.config = replace(config, **changes)
        return network.compute_loss_terms(batch, decoded.labels)

    terms = compute_terms()
    torch.testing.assert_close(compute_terms(loss_weights="authors"), terms * torch.tensor([0.9, 0.7, 0.1, 0.2, 1]))
    assert (compute_terms(fma_reading="formula") == terms).tolist() == [True, True, False, False, False]
    small_terms, smaller_terms = (compute_terms(equilibrium_scale=scale) for scale in (0.2, 0.1))
    assert small_terms[:4].equal(terms[:4]) and small_terms[4] / smaller_terms[4] == pytest.approx(4, rel=1e-3)
    network.vit.branch_pos_embed.data.zero_()
    assert (compute_terms() == terms).tolist() == [True, True, False, False, False]


def test_own_positions_train_behind_frozen_blocks_and_are_restored(dataset, workspace):
    training_sets, config = [(dataset, np.arange(12))], replace(SMALL_CONFIG, branch_positions="own")
    path = train_adafreq(training_sets, config, workspace)
    vit = load_adafreq(path, workspace.weights).vit
    assert 0 < (vit.branch_pos_embed - vit.pos_embed).abs().max() < 2 * config.learning_rate
    larger_config = replace(config, image_size=42, steps=0)
    larger_path = train_adafreq(training_sets, larger_config, workspace, initial_checkpoint=path)
    assert load_file(larger_path)["vit.branch_pos_embed"].shape[1] == 1 + 3 * 3


def test_a_sweep_runs_each_combination_for_equal_steps(dataset_directory, workspace, tmp_path):
    options = {"dataset": [dataset_directory], "device": "cpu", "seed": (0, 1), "fma": ("formula", "magnitude")}
    runs = list_study_runs(options, ["ablation"], workspace)
    assert len({run.pipeline.config for run in runs}) == 5 * 2 * 2
    assert {(run.pipeline.options.preset, run.pipeline.config.plan_steps(64)) for run in runs} == {("laptop", 60)}
    runs = list_study_runs(options | {"variant": "ods", "seed": ()}, [], workspace)
    assert [stage.output_path for stage in create_study_stage(runs, tmp_path, dry_run=True).dependencies] == [
        tmp_path / f"ods/fma={reading}/seed-0/metrics.json" for reading in options["fma"]
    ]


def test_validation_uses_no_test_identity(dataset):
    test_labels = dataset.labels[split_dataset(dataset, "disjoint").query_indices]
    _, *validation_indices = split_dataset(dataset, "validation")
    assert all(
        len(indices) and not np.isin(dataset.labels[indices], test_labels).any() for indices in validation_indices
    )


def test_the_device_selects_the_preset_and_the_process_count(dataset_directory):
    assert create_pipeline(dataset_directory).config == ADAFREQ_PRESETS["laptop"]
    pipeline = create_pipeline(dataset_directory, device="cuda")
    assert pipeline.config == ADAFREQ_PRESETS["paper"]
    assert pipeline.get_process_count(gpu_count=5) == 4  # three identities train, so the batch size is 12
    with pytest.raises(UserError, match="must divide batch_size=12"):
        create_pipeline(dataset_directory, processes=5).check()
    with pytest.raises(UserError, match="must divide batch_size=8"):
        create_pipeline(dataset_directory, processes=3, batch_size=8).check()


def test_disjoint_splits_are_kept_without_duplicates_of_test_images(dataset):
    dataset = replace(dataset, metadata=dataset.metadata.assign(split=np.where(dataset.labels < 2, "train", "test")))
    splits = split_dataset(dataset, "disjoint")
    assert (splits.train_indices.tolist(), splits.query_indices.tolist()) == (list(range(12)), list(range(12, 24)))
    dataset = replace(dataset, metadata=dataset.metadata.assign(duplicate_group_id=np.r_[23, 1:24]))
    assert split_dataset(dataset, "disjoint").train_indices.tolist() == list(range(1, 12))


def test_identities_with_one_image_cannot_be_evaluated(dataset):
    with pytest.raises(UserError, match="second photo"):
        select_valid_queries(split_dataset(dataset.select(np.arange(0, 24, 6)), "disjoint"))


def test_too_few_identities_are_refused(dataset_directory):
    pd.read_csv(dataset_directory / "metadata.csv").head(12).to_csv(dataset_directory / "two.csv", index=False)
    message = get_error_message("adafreq", "train", "--dataset", dataset_directory / "two.csv", "--out", "out")
    assert "needs 2" in message and "--protocol catalogue" in message


def test_the_metrics_agree_with_scikit_learn(dataset):
    rng = np.random.default_rng(0)
    indices, labels = np.arange(24), dataset.labels
    off_diagonal = ~np.eye(24, dtype=bool)
    is_correct = (labels[:, None] == labels)[off_diagonal].reshape(24, 23)
    for _ in range(10):
        embeddings = rng.normal(size=(4, 8))[labels] + 1.5 * rng.normal(size=(24, 8))
        embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
        metrics = measure_embeddings(dataset, embeddings, indices, indices)
        scores = (embeddings @ embeddings.T)[off_diagonal].reshape(24, 23)
        assert np.isclose(metrics["map"], average_precision_score(is_correct, scores, average="samples"))
        assert metrics["per_query"]["index"] == indices.tolist()
        assert np.isclose(metrics["per_query"]["map"][7], average_precision_score(is_correct[7], scores[7]))
        last_ranks = np.array([coverage_error(is_correct[[index]], scores[[index]]) for index in indices])
        assert np.isclose(metrics["minp"], np.mean(5 / last_ranks))
        neighbors = NearestNeighbors(n_neighbors=10, metric="cosine").fit(embeddings).kneighbors(return_distance=False)
        for k in (1, 5, 10):
            assert metrics[f"rank{k}"] == (labels[neighbors[:, :k]] == labels[:, None]).any(1).mean()

    single_encounters = replace(dataset, metadata=dataset.metadata.assign(sequence_id=labels))
    assert measure_embeddings(single_encounters, embeddings, indices, indices)["other_encounters"] == {"queries": 0}


def test_same_flank_metrics_ignore_only_positives_of_the_opposite_flank(dataset):
    dataset = dataset.select([0, 1, 2, 3, 6])  # four images of one identity, and a negative
    angles, indices = np.array([0, 0.1, 0.3, 0.4, 0.2]), np.arange(5)
    embeddings = np.stack([np.cos(angles), np.sin(angles)], 1)

    def measure_with_flanks(flanks):
        labelled = replace(dataset, metadata=dataset.metadata.assign(flank=flanks))
        return measure_embeddings(labelled, embeddings, indices[:1], indices)

    metrics = measure_with_flanks(["left", "right", "left", "", "right"])
    assert metrics["map"] == pytest.approx((1 + 2 / 3 + 3 / 4) / 3)
    assert metrics["same_flank"]["per_query"]["map"] == pytest.approx([(1 / 2 + 2 / 3) / 2])
    assert build_metrics_table({"lynx": {"adapted": metrics}})["mAP"]["lynx", "adapted (same flank)"].startswith("58.3")
    assert measure_with_flanks(["left", *["right"] * 4])["same_flank"] == {"queries": 0}
    assert "same_flank" not in measure_with_flanks("")


@slow
def test_two_species_train_together_and_a_third_is_unseen(dataset_directory, tmp_path):
    datasets = ["--dataset", dataset_directory, "--dataset", write_authors_layout(tmp_path / "second", 10)]
    assert "wildnb adafreq train" in get_error_message("adafreq", "evaluate", *datasets, "--out", "out")
    options = ["--size", 28, "--steps", 2, "--batch-size", 16, "--learning-rate", "2e-4"]
    assert "Training on 21 photos" in run_wildnb("adafreq", "train", *datasets, *options, "--out", "out")
    datasets += ["--dataset", write_authors_layout(tmp_path / "third", 20)]
    assert run_wildnb("adafreq", "evaluate", *datasets, "--out", "out").count(" pretrained, ") == 3

    metrics = read_json("out/metrics.json")
    assert (metrics["recipe"]["individuals"], metrics["recipe"]["rate"]) == (4, 2e-4)
    results = list(metrics["datasets"].values())
    assert [result["trained_on"] for result in results] == [True, True, False]
    assert [result["adapted"]["queries"] for result in results] == [6, 4, 4]
    for name in ("pretrained", "adapted"):
        assert metrics[name]["map"] == pytest.approx(sum(result[name]["map"] for result in results) / 3, abs=1e-9)

    shutil.copy(tmp_path / "second/train/0_c0s1.jpg", tmp_path / "third/test/2_c7.jpg")
    with pytest.raises(UserError, match=r"was trained on 1 of .*2_c7\.jpg"):
        create_pipeline("third").evaluate(tmp_path / "out/model.safetensors", tmp_path / "leak")


@slow
def test_two_processes_train_the_same_model_as_one(dataset, workspace):
    training_sets = [(dataset, dataset.get_indices("train"))]
    config = replace(
        SMALL_CONFIG, image_size=42, frozen_block_count=9, steps=2, momentum=0.9, learning_rate=0.01, drop_path_rate=0.5
    )
    paths = [train_adafreq(training_sets, config, workspace, process_count=count) for count in (1, 2)]
    expected, actual = map(load_file, paths)
    initial = AdaFreq(config, workspace.weights, 4).state_dict()
    for name in ("vit.blocks.9.attn.qkv.weight", "vit.norm.weight", "heads.1.classifier.weight"):
        assert (actual[name] - expected[name]).norm() < 0.05 * (expected[name] - initial[name]).norm()


def test_a_model_inherits_the_weights_and_training_images_of_its_initial_checkpoint(dataset, workspace):
    first, second = (dataset, np.arange(12)), (dataset, np.arange(6, 24))
    initial_path = train_adafreq([first], replace(SMALL_CONFIG, frozen_block_count=0), workspace)
    initial = load_file(initial_path)

    untrained_config = replace(SMALL_CONFIG, steps=0)
    copy_path = train_adafreq([first], untrained_config, workspace, initial_checkpoint=initial_path)
    torch.testing.assert_close(load_file(copy_path), initial, rtol=0, atol=0)
    assert copy_path != train_adafreq([first], untrained_config, workspace)

    path = train_adafreq([second], replace(SMALL_CONFIG, image_size=42), workspace, initial_checkpoint=initial_path)
    record = read_adafreq_record(path)
    assert set(record["seen"]) == set(dataset.image_hashes) and record["initial_checkpoint"] == hash_file(initial_path)
    assert record["training_data"] == [dataset.compute_hash(np.arange(6, 24))]  # not the hash of dataset.select(...)
    initial_path.unlink()
    state = load_adafreq(path, workspace.weights).state_dict()
    assert state["vit.blocks.0.mlp.fc1.weight"].equal(initial["vit.blocks.0.mlp.fc1.weight"])
    assert not state["vit.blocks.11.mlp.fc1.weight"].equal(initial["vit.blocks.11.mlp.fc1.weight"])
    assert len(state["heads.0.classifier.weight"]) == 3 and state["vit.pos_embed"].shape[1] == 1 + 3 * 3


def test_an_unsuitable_initial_checkpoint_is_refused(dataset_directory, tmp_path):
    with pytest.raises(UserError, match="no AdaFreq model at"):
        create_pipeline(dataset_directory, initial_checkpoint=dataset_directory)
    path = save_arrays(tmp_path / "model.safetensors", {}, method="adafreq", base="another backbone's hash")
    with pytest.raises(UserError, match="Choose the --preset"):
        create_pipeline(dataset_directory, initial_checkpoint=tmp_path).check()

    base_hash = hash_file(SMALL_CONFIG.backbone_weights.bind(load_workspace().weights).fetch())
    save_arrays(path, {}, method="adafreq", base=base_hash)
    pipeline = create_pipeline(dataset_directory, initial_checkpoint=tmp_path)
    assert path in pipeline.list_input_files()
    with pytest.raises(UserError, match="is the --initial-checkpoint"):
        pipeline.train(tmp_path)


@slow
def test_killed_training_resumes_to_the_same_model(dataset_directory, home, tmp_path, monkeypatch):
    arguments = ["adafreq", "train", "--dataset", dataset_directory, "--size", "56", "--steps", "14", "--out", "out"]
    with subprocess.Popen([BIN_DIRECTORY / "wildnb", *arguments], start_new_session=True) as process:
        wait_until(lambda: list(home.glob("models/*/state.safetensors")))
        os.killpg(process.pid, signal.SIGKILL)
    assert "Resuming at step" in run_wildnb(*arguments)
    monkeypatch.setenv("WILDNB_HOME", str(tmp_path / "uninterrupted"))
    create_pipeline(dataset_directory, size=56, steps=14, device=None).train(tmp_path / "other")
    assert read_trained_weights(home) == read_trained_weights(tmp_path / "uninterrupted")


@slow
def test_the_paper_preset_trains_from_the_published_vit(workspace, tmp_path):
    from transformers import ViTModel

    config = replace(ADAFREQ_PRESETS["paper"], image_size=224)
    image = to_tensor([draw_animal(0, 0)[0].resize((224, 224)).convert("RGBA")])
    reference = ViTModel.from_pretrained(config.backbone_weights.source, add_pooling_layer=False)
    with torch.no_grad():
        expected = torch.nn.functional.normalize(reference(2 * image[:, :3] - 1).last_hidden_state[:, 0])
    pretrained = AdaFreq(config, workspace.weights).eval()
    assert torch.allclose(pretrained.embed(image), expected, atol=1e-3)

    pipeline = create_pipeline(write_authors_layout(tmp_path / "small", 10), preset="paper", steps=1)  # batch size 8
    trained = load_adafreq(pipeline.train(tmp_path / "out"), workspace.weights)
    assert not trained.vit.blocks[0].mlp.fc1.weight.equal(pretrained.vit.blocks[0].mlp.fc1.weight)


@pytest.mark.parametrize("option", ["shortlist", "masks"])
def test_matching_refuses_a_model_that_trained_on_its_queries(option, dataset, workspace, tmp_path):
    image_hashes = dataset.image_hashes[dataset.get_indices("test")[:4]].tolist()
    path = save_arrays(tmp_path / "model.safetensors", {}, method="adafreq", seen=image_hashes)
    with pytest.raises(UserError, match=r"was trained on 4 of the 8 query photos.*--protocol catalogue"):
        Pipeline(PipelineConfig(dataset=dataset.source.root, recipe="none", **{option: path}), workspace).check()


@slow
def test_a_model_shortlists_and_segments_for_matching(dataset_directory, workspace, tmp_path):
    metadata_path = dataset_directory / "metadata.csv"
    pd.read_csv(metadata_path).drop(columns="mask").to_csv(metadata_path, index=False)
    pipeline = create_pipeline(dataset_directory, protocol="catalogue", selection="guided", size=42, steps=1)
    path = pipeline.train(tmp_path / "model")
    metrics = pipeline.evaluate(path, tmp_path / "model")
    options = ["--recipe", "none", "--shortlist", "model", "--masks", "model", "--k", 3]
    run_wildnb("evaluate", "--dataset", dataset_directory, *options, "--out", "out")
    assert list(workspace.home.glob("masks/attention_masks-*/*.safetensors"))
    assert read_json("out/metrics.json")["shortlist"]["queries"] == metrics["adapted"]["queries"] == 8

    spec = get_model_spec("patch", workspace)
    assert spec.compute_fingerprint(segmenter_path=path) != spec.compute_fingerprint()
    assert spec.get_cache_path(False, segmenter_path=path) != spec.get_cache_path(False)
    model, mask_store = load_model(get_adafreq_spec(path, workspace)), MaskStore(workspace, segmenter_path=path)
    features = FeatureStore(model, mask_store, workspace).bind(ReidDataset.from_path(dataset_directory))
    features.extract_missing(np.arange(2))
    assert features.load([0, 1]).descriptors.shape == (2, 1, 384)
    assert features.load_images([0])[0].mask.size == (3, 3)
