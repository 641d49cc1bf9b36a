"""The keypoint matchers with their published weights, on photographs."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from support import read_json, run_wildnb

from wildnb.benchmarks.models import KorniaMatcher
from wildnb.data.dataset import ReidDataset
from wildnb.models.base import create_model, save_checkpoint
from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.runs import Pipeline, evaluate_pipeline
from wildnb.retrieval.feature_store import FeatureStore
from wildnb.retrieval.mask_store import MaskStore
from wildnb.training.mining import MinedAnchor
from wildnb.training.pair_index import read_sidecar
from wildnb.utils.storage import run_with_dependencies

pytestmark = pytest.mark.usefixtures("real_weights", "shared_features")


def open_features(name, dataset_path, workspace, checkpoint_path=None):
    model = create_model(name, checkpoint_path=checkpoint_path, device="cpu")
    return FeatureStore(model, MaskStore(workspace), workspace).bind(ReidDataset.from_path(dataset_path))


def extract_features(dataset_features, indices):
    dataset_features.extract_missing(np.array(indices))
    return dataset_features.load(np.array(indices))


def run_selection_stage(config, workspace):
    stage = Pipeline(config, workspace).factory.selection_stage
    run_with_dependencies(stage)
    return stage


@pytest.mark.parametrize("name", ["aliked", "xfeat", "disk"])
def test_scores_equal_kornias_whatever_the_batch_or_padding(name, write_real_metadata, workspace):
    dataset_features = open_features(name, write_real_metadata(2), workspace)
    model, features = dataset_features.model, extract_features(dataset_features, [0, 2, 4, 6])
    features.weights[1, 200:], features.weights[2, 7:] = 0, 0
    pairs = torch.combinations(torch.arange(4))
    score_with_kornia = KorniaMatcher(model).score_batch
    expected = torch.cat([score_with_kornia(features.select([i]), features.select([j])) for i, j in pairs.tolist()])
    assert expected.max() > 0.02

    padded_scores = model._score_in_batches(features, features, pairs)
    reversed_scores = model.score_pairs(features, features, pairs.flip(0, 1)).flip(0)
    for scores in (model.score_pairs(features, features, pairs), padded_scores, reversed_scores):
        torch.testing.assert_close(scores, expected, atol=1e-4, rtol=0)


def test_a_large_image_is_resized_without_antialiasing(dataset_directory, workspace):
    row = ReidDataset.from_path(dataset_directory).metadata.iloc[0]
    Image.effect_noise((2048, 1536), 60).convert("RGB").save(row["file"])
    Image.new("L", (8, 8), 255).save(row["mask"])
    dataset_features = open_features("xfeat", dataset_directory, workspace)
    keypoints = extract_features(dataset_features, [0]).keypoints[0]
    pixels = torch.tensor(np.asarray(Image.open(row["file"]))).permute(2, 0, 1)[None] / 255
    pixels = torch.nn.functional.interpolate(pixels, (384, 512), mode="bilinear")
    expected, _ = dataset_features.model.extractor.detect_keypoints(pixels)
    assert len(set(map(tuple, keypoints.tolist())) & set(map(tuple, expected.tolist()))) > 500


@pytest.mark.parametrize("part", ["matcher", "descriptor", "both"])
def test_each_part_trains_and_only_that_part(part, dataset_directory, workspace, tmp_path):
    config = PipelineConfig(dataset_directory, "xfeat", recipe="paper", candidates=2, train=part, steps=1, device="cpu")
    checkpoint_path = run_selection_stage(config, workspace).result.checkpoint_path
    stores = [open_features("xfeat", dataset_directory, workspace, path) for path in (None, checkpoint_path)]
    before, after = (extract_features(store, [0]) for store in stores)
    matcher_weights = [torch.nn.utils.parameters_to_vector(store.model.matcher.parameters()) for store in stores]
    assert before.keypoints.equal(after.keypoints)
    assert before.descriptors.equal(after.descriptors) == (part == "matcher")
    assert torch.equal(*matcher_weights) == (part == "descriptor")

    # Continuing with another part keeps what the checkpoint supplied, also in the next checkpoint.
    model = stores[1].model
    expected = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.set_trainable_layers("matcher" if part == "descriptor" else "descriptor")
    state = create_model("xfeat", checkpoint_path=save_checkpoint(model, tmp_path / "next.safetensors")).state_dict()
    assert all(tensor.equal(state[name].cpu()) for name, tensor in expected.items())


def test_training_on_another_models_pairs_with_a_hub_shortlist(dataset_directory, workspace):
    config = PipelineConfig(dataset_directory, "xfeat", mined_by="patch", steps=2, shortlist="resnet18.a1_in1k", k=3)
    metrics = evaluate_pipeline(config, "out", workspace).metrics
    record = run_selection_stage(config, workspace).result.read_training_record()
    patch_index_path = Pipeline(PipelineConfig(dataset_directory), workspace).factory.get_index_stage().path
    assert record["mined_by"] == "patch" and record["index"] == str(patch_index_path)
    assert record["index_checksum"] == read_sidecar(patch_index_path)["index_checksum"]
    curve = metrics["pretrained"]["top1_by_shortlist"]
    assert curve[0] == metrics["shortlist"]["top1"] and curve[2:] == [metrics["pretrained"]["top1"]]


def test_an_index_that_another_tool_wrote_trains(dataset_directory, workspace, tmp_path):
    frames = [f"train/{name}/{name}/frame_{index:06d}.jpg" for name, index in [("a", 0), ("a", 1), ("b", 0)]]
    for frame, image_name in zip(frames, ["00-0", "00-1", "01-0"], strict=True):
        (tmp_path / "view" / frame).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "view" / frame).symlink_to(dataset_directory / f"photos/animal-{image_name}.jpg")
    index_path = tmp_path / "strong-matches_train_combined.json"
    index_path.write_text(json.dumps([{"query_frame": frames[0], "positives": frames[1:2], "negatives": frames[2:]}]))
    config = PipelineConfig(dataset_directory, "xfeat", recipe="paper", steps=4, index=index_path, view="view")
    stage = run_selection_stage(config, workspace)
    assert stage.anchors == [MinedAnchor(0, (1,), (6,))] and len(stage.result.read_training_record()["losses"]) == 4


def test_the_benchmark_compares_equal_scores(tmp_path):
    arguments = [f"--part={part}" for part in ("matchers", "query", "mining", "agreement")]
    assert "xfeat pair" in run_wildnb("bench", *arguments, "--backend", "xfeat", "--device", "cpu", "--out", "out")
    results = read_json(tmp_path / "out" / "bench.json")
    assert results["query"]["catalogue"] == 500 and results["backends"]["xfeat"]["largest_difference"] < 1e-3
    assert results["mining"]["xfeat"]["negatives_kept"] == 1  # with so few images, all are candidates
    assert max(results["agreement"].values()) < 1e-4
