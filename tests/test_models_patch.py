"""The patch matcher's edge cases, timm backbones, and training that continues from a checkpoint."""

import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.models import save_for_hf

from wildnb.data.demo import draw_animal
from wildnb.data.images import MaskedImage
from wildnb.models.base import create_model, get_trainable_state, save_checkpoint
from wildnb.models.registry import create_timm_spec
from wildnb.utils.errors import UserError
from wildnb.utils.storage import read_checkpoint_record

IMAGES = [*(MaskedImage(*draw_animal(*ids)) for ids in [(0, 0), (0, 1)]), MaskedImage(Image.new("RGB", (50, 50)))]
PAIRS = torch.cartesian_prod(torch.arange(3), torch.arange(3))
TINY_VIT = {"embed_dim": 24, "depth": 2, "num_heads": 2}


def adapt_model(model, part="both"):
    "Give `model` the layers of a fine-tuned one, with weights that differ from their initial values."
    model.set_trainable_layers(part)
    if part != "matcher" and model.supports_fine_encoder:
        model.add_fine_encoder((224, 160))
    for tensor in get_trainable_state(model).values():
        if tensor.is_floating_point():
            tensor *= 1.01
    return model.eval()


def write_timm_directory(directory, architecture, **model_args):
    network = timm.create_model(architecture, **model_args)
    save_for_hf(network, directory, model_args=model_args, safe_serialization=True)
    return str(directory)


@pytest.mark.parametrize(("is_adapted", "shape"), [(False, (3, 128, 256)), (True, (3, 512, 128))])
def test_scores_follow_the_equation_in_any_order_and_are_zero_for_a_blank_image(is_adapted, shape):
    model = create_model(device="cpu")
    features = (adapt_model(model) if is_adapted else model).extract_features(IMAGES)
    scores = model.score_pairs(features, features, PAIRS).view(3, 3)
    cosines = features.descriptors[0] @ features.descriptors[1].T
    expected = (cosines.amax(1) @ features.weights[0] + cosines.amax(0) @ features.weights[1]) / 2
    assert features.descriptors.shape == shape and torch.allclose(scores[0, 1], expected)
    assert torch.allclose(scores, scores.T, atol=1e-6) and not scores[2].any()
    assert torch.allclose(scores.diag(), torch.tensor([1.0, 1, 0]))
    assert torch.allclose(model.score_pairs(features, features, PAIRS.flip(0)).flip(0), scores.flatten(), atol=1e-6)
    with torch.no_grad():
        torch.testing.assert_close(model.extract_batch(IMAGES[:2]).weights, features.weights[:2], atol=1e-5, rtol=0)
    matches, contributions = model.match_keypoints(features.select([0]), features.select([0]))
    assert len(matches) > 100 and matches[:, 0].equal(matches[:, 1]) and (contributions > 0).all()

    assert model.supports_alignment == is_adapted
    if is_adapted:
        scores = model.score_aligned_pairs(features, features, PAIRS).view(3, 3)
        assert torch.allclose(scores, scores.T, atol=1e-6) and not scores[2].any() and scores[0].argmax() == 0


@pytest.mark.parametrize(("first_part", "second_part"), [("both", "matcher"), ("both", "both"), ("matcher", "both")])
def test_a_model_that_continues_from_a_checkpoint_keeps_and_saves_its_layers(first_part, second_part, tmp_path):
    first_path = save_checkpoint(adapt_model(create_model(device="cpu"), first_part), tmp_path / "first.safetensors")
    model = create_model(checkpoint_path=first_path, device="cpu")
    model.set_trainable_layers(second_part)
    trainable_names = get_trainable_state(model)
    assert any("body" in name for name in trainable_names) == (second_part == "both")
    assert all(name.startswith("close.") == (first_part == "both") for name in trainable_names)
    assert (model.train().close or model).body.training == (second_part == "both")

    second_path = save_checkpoint(model, tmp_path / "second.safetensors")
    loaded_state = create_model(checkpoint_path=second_path, device="cpu").state_dict()
    assert all(tensor.equal(loaded_state[name]) for name, tensor in load_file(first_path).items())
    assert read_checkpoint_record(second_path)["trains"] == "both"


def test_a_wrong_checkpoint_is_refused(tmp_path):
    with pytest.raises(UserError, match="is not a file"):
        create_model(checkpoint_path="missing.safetensors")
    save_file({"weight": torch.ones(1)}, tmp_path / "other.safetensors")
    with pytest.raises(UserError, match="not a checkpoint of wildnb's patch"):
        create_model(checkpoint_path="other.safetensors")


@pytest.mark.parametrize(
    ("architecture", "model_args", "is_convolutional"),
    [
        ("convnext_atto", {"depths": (1, 1, 1, 1), "dims": (8, 16, 24, 32)}, True),
        ("vit_tiny_patch16_384", TINY_VIT, False),
        ("vit_small_patch14_dinov2", TINY_VIT, False),
        ("swin_tiny_patch4_window7_224", {"embed_dim": 12, "depths": (1, 1, 1, 1), "num_heads": (1, 1, 1, 1)}, False),
    ],
)
def test_a_timm_backbone_trains_and_reloads(architecture, model_args, is_convolutional, tmp_path):
    name = f"timm:{write_timm_directory(tmp_path / 'backbone', architecture, **model_args)}"
    model = adapt_model(create_model(name, device="cpu"))
    assert model.spec.reference == name and model.supports_alignment == is_convolutional
    model.train().extract_batch(IMAGES[:2]).descriptors[..., 0].sum().backward()
    assert all(parameter.grad is not None for parameter in (model.close or model).body.parameters())

    expected = model.eval().extract_features(IMAGES[:1])
    checkpoint_path = save_checkpoint(model, tmp_path / "model.safetensors")
    loaded_model = create_model(name, checkpoint_path=checkpoint_path, device="cpu")
    torch.testing.assert_close(loaded_model.extract_features(IMAGES[:1]), expected)
    with pytest.raises(UserError, match="its backend is patch-backbone"):
        create_model(checkpoint_path=checkpoint_path)


def test_an_unsuitable_timm_backbone_is_refused(tmp_path):
    with pytest.raises(UserError, match="Choose a model with one of at most 16"):
        create_model(create_timm_spec(write_timm_directory(tmp_path / "coarse", "vit_small_patch32_224", **TINY_VIT)))
    with pytest.raises(UserError, match="no feature maps for an input of 224 pixels"):
        create_model(create_timm_spec(write_timm_directory(tmp_path / "fixed", "mixer_s16_224", img_size=32)))
    with pytest.raises(UserError, match="not in timm's format"):
        create_timm_spec("facebook/dinov2-small")
