"""A user's model is found by name or by reference, also in another process. Stored hashes stay the same."""

import sys
from dataclasses import replace
from importlib import import_module

import pytest
import torch
from support import run_command

from wildnb.data.demo import draw_animal
from wildnb.data.images import MaskedImage
from wildnb.models import registry
from wildnb.models.base import create_model
from wildnb.models.embedding import EmbeddingModel
from wildnb.models.registry import BUILT_IN_SPECS, ModelSpec, get_model_spec, list_models, register_model
from wildnb.utils.errors import UserError

USER_MODULE = """
from wildnb.models.registry import ModelSpec, register_model

def build(spec):
    import torch
    from wildnb.models.embedding import EmbeddingModel

    return EmbeddingModel(spec, lambda images, device: torch.tensor([x.image.histogram() for x in images]))

histogram = ModelSpec("colours", build)
for spec in [ModelSpec("first-model", build), ModelSpec("second-model", build)]:
    register_model(spec)
"""
IMAGES = [MaskedImage(*draw_animal(0, encounter)) for encounter in range(2)]


@pytest.fixture(autouse=True)
def module_path(tmp_path, monkeypatch):
    "Write the user's module outside the working directory, and isolate the registry."
    monkeypatch.setattr(registry, "_REGISTERED_SPECS", {})
    monkeypatch.setattr(sys, "path", [*sys.path])
    path = tmp_path / "source" / "user_models.py"
    path.parent.mkdir()
    path.write_text(USER_MODULE)
    yield path
    sys.modules.pop("user_models", None)


def test_the_default_models_hashes_are_those_of_earlier_releases(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "hash_modifications", lambda component: [])  # test_staleness.py pins the source
    spec = get_model_spec("patch", workspace)
    (path := tmp_path / "checkpoint").write_text("weights")
    assert [spec.compute_fingerprint(), spec.compute_fingerprint(path, path)] == [
        "ee16da0c0ede81dd",
        "d3d5013b3f501d60",
    ]
    assert spec.get_cache_path(False) == "patch-kp128-px224-m16-masked/weights-1d2d723208054cad"
    assert spec.get_cache_path(True, "adapted", path) == "patch-kp128-px224-m16-premasked/weights-fc09e48d51edb210"


def test_a_file_reference_builds_the_model(module_path):
    model = create_model("source/user_models.py:histogram", device="cpu")
    features = model.extract_features(IMAGES)
    scores = model.score_pairs(features, features, torch.tensor([[0, 0], [0, 1]]))
    assert model.spec.reference == f"{module_path}:histogram" and 0 < scores[1] < scores[0]
    with pytest.raises(UserError, match="cannot be fine-tuned"):
        model.set_trainable_layers("both")


def test_another_process_resolves_a_registered_spec_without_torch(module_path, workspace):
    sys.path.append(str(module_path.parent))
    register_model(import_module("user_models").histogram)
    specs = [get_model_spec(name, workspace) for name in ("colours", "first-model", "second-model")]
    script = """
import sys
from wildnb.models.registry import get_model_spec, load_workspace
specs = [get_model_spec(reference, load_workspace()) for reference in sys.argv[1:]]
print("torch" in sys.modules, *(spec.name for spec in specs))
"""
    output = run_command(sys.executable, "-c", script, *(spec.reference for spec in specs))
    assert output.split() == ["False", "colours", "first-model", "second-model"]


def test_an_installed_package_declares_a_model(module_path, workspace):
    (metadata_directory := module_path.with_name("user_models-1.0.dist-info")).mkdir()
    (metadata_directory / "METADATA").write_text("Name: user-models\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[wildnb.models]\ncolours = user_models:histogram\n")
    sys.path.append(str(module_path.parent))
    assert "colours" in list_models() and "user_models" not in sys.modules
    spec = get_model_spec("colours", workspace)
    assert (spec.name, spec.reference) == ("colours", "colours") and spec.hash_custom_code()


def test_registering_again_replaces_a_spec_that_exists_only_in_this_process(workspace):
    fingerprints = set()
    for builder in (lambda spec: 1, lambda spec: 2):
        register_model(ModelSpec("draft", builder))
        spec = get_model_spec("draft", workspace)
        assert spec.builder is builder and spec.reference is None
        fingerprints.add(spec.compute_fingerprint())
    assert len(fingerprints) == 2
    assert replace(get_model_spec("patch", workspace), name="variant").reference is None


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: register_model(BUILT_IN_SPECS["xfeat"]), "is a built-in model"),
        (lambda: register_model(print), "must be a ModelSpec"),
        (lambda: ModelSpec("my/model", print), "is part of paths"),
        (lambda: ModelSpec("draft", print, training_task="patches"), "Did you mean 'patch'"),
        (lambda: create_model("source/user_models.py:build"), "must be a ModelSpec, not function"),
        (lambda: create_model("source/user_models.py:texture"), "has no ModelSpec named 'texture'"),
        (lambda: create_model("missing.py:texture"), "missing.py"),
        (lambda: create_model(ModelSpec("draft", lambda spec: None)), "must return a ReidModel"),
        (lambda: create_model(ModelSpec("draft", print, required_package="absent")), "needs the package absent"),
        (
            lambda: EmbeddingModel(ModelSpec("draft", print), lambda *_: torch.ones(5)).extract_features(IMAGES),
            r"must return a Tensor of shape \(2, dim\)",
        ),
    ],
)
def test_an_invalid_model_is_refused(function, message):
    with pytest.raises(UserError, match=message):
        function()
