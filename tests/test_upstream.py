"""LoMa, RDD, SuperPoint and SIFT against their upstream classes, on the same random weights.

The images are small, since these networks are slow on a CPU. Random matchers are sharpened, or no match would pass
the threshold and every score would be 0.
"""

import os
import sys
from dataclasses import replace
from importlib import import_module
from importlib.metadata import distribution
from importlib.util import find_spec
from unittest.mock import patch

import pytest
import torch
from safetensors.torch import save_file
from support import require, slow

from wildnb.data.demo import draw_animal, make_demo
from wildnb.data.images import MaskedImage
from wildnb.models.base import create_model
from wildnb.models.registry import BUILT_IN_SPECS
from wildnb.models.third_party import build_upstream_rdd
from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.runs import Pipeline, evaluate_pipeline
from wildnb.utils.errors import UserError
from wildnb.utils.settings import load_workspace

KEYPOINT_COUNT = 48
IMAGES = [MaskedImage(*draw_animal(0, encounter)) for encounter in range(2)]
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def small_specs(tmp_path, monkeypatch):
    require(find_spec("loma") and find_spec("vismatch"), "the upstream packages are not installed: make upstream")
    monkeypatch.setenv("WILDNB_WEIGHTS", str(tmp_path))
    if not find_spec("lightglue"):  # vismatch contains a copy, which suffices for a test
        monkeypatch.syspath_prepend(distribution("vismatch").locate_file("vismatch/third_party/LightGlue"))
    for name, image_size in [("loma", 56), ("rdd", 96), ("superpoint", 96), ("sift", 192)]:
        spec = replace(BUILT_IN_SPECS[name], image_size=image_size, max_keypoints=KEYPOINT_COUNT)
        monkeypatch.setitem(BUILT_IN_SPECS, name, spec)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # as in extraction: bfloat16 rounds differently when threads share an operation
    torch.manual_seed(0)
    yield
    torch.set_num_threads(thread_count)


def sharpen_matcher(matcher):
    with torch.no_grad():
        matcher.log_assignment[-1].final_proj.weight *= 25
        matcher.log_assignment[-1].matchability.bias += 3
    return matcher.eval()


def compute_score(confidence, matches, keypoint_counts):
    return (confidence * (matches >= 0)).sum() / min(keypoint_counts)


def create_loma_reference(descriptor="dedode_b"):
    from loma import LoMa
    from loma.descriptor.transformer.dinov2 import DinoVisionTransformer
    from loma.detector.dad import DaD
    from loma.loma import filter_matches

    with (
        patch("torch.hub.load_state_dict_from_url"),
        patch.object(DaD, "load_state_dict"),
        patch.object(DinoVisionTransformer, "load_state_dict"),
    ):
        model = sharpen_matcher(LoMa(LoMa.Cfg(descriptor=descriptor, mp=False)))
    for layer in model.modules():  # preserve the variance through the random convolutions
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, a=0.5)
    torch.save(model.state_dict(), "loma_B.pt")

    def extract_features(image):
        positions, descriptors, height, width = model.detect_and_describe(image, KEYPOINT_COUNT)
        return {
            "keypoints": (positions + 1) / 2 * torch.tensor([width, height]),
            "descriptors": descriptors,
            "positions": positions,
        }

    def score_pair(features0, features1):
        inputs = [features[key] for key in ("positions", "descriptors") for features in (features0, features1)]
        matches, _, confidence, _ = filter_matches(model(*inputs)["scores"], 0.1)
        return compute_score(confidence, matches, [KEYPOINT_COUNT])

    return extract_features, score_pair, model


def create_lightglue_reference(matcher, detect_keypoints):
    def extract_features(image):
        return detect_keypoints(image) | {"image_size": torch.tensor([image.shape[:1:-1]])}

    def score_pair(features0, features1):
        output = matcher({"image0": features0, "image1": features1})
        return compute_score(
            output["matching_scores0"], output["matches0"], [x["keypoints"].shape[1] for x in (features0, features1)]
        )

    return extract_features, score_pair, matcher


def create_rdd_reference():
    network = build_upstream_rdd(KEYPOINT_COUNT)
    network.eval()
    with patch.dict(sys.modules, poselib=os):  # its other matchers import it
        matcher = sharpen_matcher(import_module("RDD.matchers.lightglue").LightGlue(None))
    torch.save(network.state_dict(), "rdd_v2.pt")
    torch.save(matcher.state_dict(), "rdd_lg_v2.pt")
    return create_lightglue_reference(
        matcher, lambda image: {key: x[None] for key, x in network.extract(image)[0].items()}
    )


def create_classic_reference(name):
    import lightglue

    with patch("torch.hub.load_state_dict_from_url"), patch.object(torch.nn.Module, "load_state_dict"):
        network = (lightglue.SIFT if name == "sift" else lightglue.SuperPoint)(max_num_keypoints=KEYPOINT_COUNT)
        matcher = sharpen_matcher(lightglue.LightGlue(name, depth_confidence=-1, width_confidence=-1))
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(network.state_dict(), "superpoint_v1.pth")
    torch.save(matcher.state_dict(), f"{name}_lightglue.pth")
    return create_lightglue_reference(matcher, lambda image: network({"image": image}))


REFERENCE_FACTORIES = {
    "loma": create_loma_reference,
    "loma with DINOv2-L, as published": lambda: create_loma_reference("dedode_g"),
    "rdd": create_rdd_reference,
    "superpoint": lambda: create_classic_reference("superpoint"),
    "sift": lambda: create_classic_reference("sift"),
}


def assert_equal_to_upstream(model, extract_features, score_pair):
    features = model.extract_features(IMAGES)
    with torch.no_grad():
        expected_features = [extract_features(model.preprocess_image(image)) for image in IMAGES]
        expected_score = score_pair(*expected_features)
    for index, expected in enumerate(expected_features):
        is_valid = features.weights[index] > 0
        torch.testing.assert_close(features.keypoints[index, is_valid, :2], expected["keypoints"][0], atol=1e-4, rtol=0)
        torch.testing.assert_close(features.descriptors[index, is_valid], expected["descriptors"][0], atol=1e-4, rtol=0)
    score = model.score_pairs(features, features, torch.tensor([[0, 1]]))
    assert expected_score > 0.01 and abs(score - expected_score) < 1e-4


@pytest.mark.parametrize("case", REFERENCE_FACTORIES)
def test_features_and_scores_equal_upstreams(case):
    extract_features, score_pair, _ = REFERENCE_FACTORIES[case]()
    original_load = torch.load
    model = create_model(case.split()[0], device="cpu")
    assert_equal_to_upstream(model, extract_features, score_pair)
    assert torch.load is original_load and "vismatch" not in sys.modules
    if model.spec.has_trainable_descriptor:
        cached_features = model.extract_features(IMAGES[:1])
        model.set_trainable_layers("descriptor")
        descriptors = model.recompute_descriptors(model.preprocess_image(IMAGES[0]), cached_features).descriptors
        assert descriptors.requires_grad
        assert torch.allclose(descriptors, cached_features.descriptors, atol=1e-3, rtol=1e-3)
        trainable_names = [name for name, parameter in model.named_parameters() if parameter.requires_grad]
        assert not any("dinov2" in name or "detector" in name for name in trainable_names)


@pytest.mark.parametrize(("name", "part"), [("loma", "both"), ("rdd", "descriptor"), ("sift", "matcher")])
@slow
@pytest.mark.usefixtures("shared_masks")
def test_the_pipeline_trains_only_the_chosen_part(name, part, tmp_path, monkeypatch):
    # A sharpened matcher saturates its softmax, so its gradient can underflow.
    monkeypatch.setattr(sys.modules[__name__], "sharpen_matcher", torch.nn.Module.eval)
    REFERENCE_FACTORIES[name]()
    dataset_directory = make_demo(tmp_path / "animals", 2, 5, masks=True)
    options = {"train": part, "candidates": 2, "steps": 1, "batch_size": 1, "k": "all", "device": "cpu"}
    config = PipelineConfig(dataset_directory, name, **options)
    metrics = evaluate_pipeline(config, tmp_path / "out", load_workspace()).metrics
    assert metrics["validation"]["adapted"]["queries"] == 1
    (checkpoint_path,) = tmp_path.glob(f"home/models/{name}-*/model.safetensors")
    models = [create_model(name, checkpoint_path=path, device="cpu") for path in (None, checkpoint_path)]
    before, after = (model.extract_features(IMAGES) for model in models)
    assert before.keypoints.equal(after.keypoints)
    assert before.descriptors.equal(after.descriptors) == (part == "matcher")
    assert torch.equal(*(model.matcher.assignment.final_proj.weight for model in models)) == (part == "descriptor")


def test_sift_finds_no_keypoints_in_a_smooth_image():
    REFERENCE_FACTORIES["sift"]()
    smooth_image = MaskedImage(IMAGES[0].image.resize((1, 2)).resize((200, 200)))
    model = create_model("sift", device="cpu")
    features = model.extract_features([smooth_image, IMAGES[0]])
    assert not features.weights[0].any() and model.score_pairs(features, features, torch.tensor([[0, 1]])) == 0


@pytest.mark.parametrize(("name", "directory_name"), [("loma", "loma"), ("rdd", "rdd-lightglue")])
def test_the_authors_checkpoints_load_strictly(name, directory_name, tmp_path):
    extract_features, score_pair, upstream_model = REFERENCE_FACTORIES[name]()
    with torch.no_grad():
        upstream_model.transformers[3].cross_attn.to_v.weight *= -2
    tensors = {key: tensor.contiguous() for key, tensor in upstream_model.state_dict().items()}
    path = tmp_path / "turhancan97/wildmatch-checkpoints/nyala" / directory_name / "model.safetensors"
    path.parent.mkdir(parents=True)
    save_file(tensors, path)
    pipeline = Pipeline(PipelineConfig("nyala", name, checkpoint="published"), load_workspace())
    assert pipeline.resolved.checkpoint_path == path
    assert_equal_to_upstream(create_model(name, checkpoint_path=path, device="cpu"), extract_features, score_pair)

    save_file(tensors | {"_descriptor.other": torch.ones(1)}, path)
    with pytest.raises(UserError, match="also changes the extractor"):
        create_model(name, checkpoint_path=path)
    del tensors["transformers.8.self_attn.Wqkv.bias"]
    save_file(tensors, path)
    with pytest.raises(UserError, match="another model's weights"):
        create_model(name, checkpoint_path=path)
