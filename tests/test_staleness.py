"""No model, calibration or metric outlives the labels or the code that it was made from."""

import shutil
import sys
from dataclasses import replace
from importlib import import_module
from types import ModuleType

import pandas as pd
import pytest
from click.testing import CliRunner
from support import read_json, slow

from wildnb.api import Catalogue, ModelSpec, Reidentifier, evaluate, register_model
from wildnb.cli.main import cli
from wildnb.models import registry
from wildnb.pipeline.adafreq import AdaFreqPipeline
from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.runs import Pipeline
from wildnb.pipeline.trials import run_trial
from wildnb.retrieval import cascade
from wildnb.retrieval.calibration import CalibrationConfig
from wildnb.training import config, finetuning, patch_task
from wildnb.training.adafreq_options import AdaFreqOptions
from wildnb.training.matcher_task import MatcherTaskConfig
from wildnb.utils import source_code
from wildnb.utils.errors import UserError
from wildnb.utils.settings import load_workspace
from wildnb.utils.storage import load_arrays, run_with_dependencies, save_arrays


@pytest.fixture(autouse=True)
def reduce_costs(monkeypatch):
    """Make training and searching cheap. These tests count models, and do not judge them."""
    monkeypatch.setattr(cascade, "CASCADE_CONFIG", replace(cascade.CASCADE_CONFIG, verification_size=2))
    get_preset, changes = config.get_finetune_preset, {"trainable_part": "matcher", "batch_size": 2}
    monkeypatch.setattr(config, "get_finetune_preset", lambda *arguments: replace(get_preset(*arguments), **changes))


@pytest.fixture
def metadata_path(dataset_directory, shared_features):
    """The metadata of 16 gallery images and 8 queries."""
    return dataset_directory / "metadata.csv"


def edit_metadata(path, edit):
    edit(pd.read_csv(path, dtype=str)).to_csv(path, index=False)


def set_cells(metadata, indices, column, value):
    metadata.loc[indices, column] = value
    return metadata


def count_models(home):
    return len(list(home.glob("models/*/model.safetensors")))


def fit_reidentifier(metadata_path, retrain=False, **options):
    return Reidentifier(**options).fit(metadata_path, retrain=retrain)


def create_pipeline(metadata_path, **options):
    return Pipeline(PipelineConfig(dataset=str(metadata_path), **options), load_workspace())


def select_model(metadata_path, **options):
    run_with_dependencies(stage := create_pipeline(metadata_path, **options).factory.selection_stage)
    return stage.result


def test_corrections_change_the_calibration(metadata_path):
    edit_metadata(metadata_path, lambda metadata: metadata.assign(split="train"))
    correct = pd.read_csv(metadata_path, dtype=str)
    catalogue = Catalogue(metadata_path, recipe="none")

    def get_calibration(metadata):
        metadata.to_csv(metadata_path, index=False)
        return catalogue.identify(metadata_path.parent / correct["path"][0]).classifier.calibration

    misaligned = get_calibration(correct.assign(identity=[f"animal-{index % 4}" for index in range(24)]))
    corrected = get_calibration(correct)
    assert corrected.encounter_count == 24 and corrected.slope != misaligned.slope
    merged_encounters = set_cells(correct.assign(date=""), 1, "encounter", correct["encounter"][0])
    assert get_calibration(merged_encounters).encounter_count == 23
    assert get_calibration(correct.replace({"animal-00": "Spot"})) == corrected


@slow
def test_only_material_corrections_retrain(metadata_path, home, capsys):
    edit_metadata(metadata_path, lambda metadata: set_cells(metadata, slice(0, 21), "split", "train"))
    evaluate(metadata_path, "results", steps=1)
    assert capsys.readouterr().err.count("Adapting to 22 photos takes about") == 1
    fit_reidentifier(metadata_path, steps=1)
    assert "Adapting" not in capsys.readouterr().err

    edit_metadata(metadata_path, lambda metadata: metadata.replace({"animal-00": "Spot"}).assign(split="train"))
    edit_metadata(metadata_path, lambda metadata: set_cells(metadata, 6, "identity", "Spot"))
    fit_reidentifier(metadata_path, steps=1)
    assert count_models(home) == 1  # after a rename, two more images and one correction

    records = {path: path.read_bytes() for path in home.glob("catalogues/*/*.json")}
    edit_metadata(metadata_path, lambda metadata: set_cells(metadata, 7, "identity", "Spot"))
    fit_reidentifier(metadata_path, steps=1)
    assert count_models(home) == 2 and "labels of 2 photos have changed" in capsys.readouterr().err
    assert all(path.read_bytes() == content for path, content in records.items())

    edit_metadata(metadata_path, lambda metadata: set_cells(metadata, 8, "identity", "Spot"))
    retrained = fit_reidentifier(metadata_path, retrain=True, steps=1)
    reused = fit_reidentifier(metadata_path, steps=1)
    assert count_models(home) == 3 and reused.description == retrained.description
    assert reused.classifier.scorer.cascade.fingerprint == retrained.classifier.scorer.cascade.fingerprint
    assert reused.classifier.calibration == retrained.classifier.calibration


def test_a_trial_stores_no_catalogue_record(metadata_path, home, workspace):
    assert run_trial("identify", metadata_path, "trial", workspace, steps=0)["encounters"] == 8
    assert not (home / "catalogues").exists() and not (home / "models").exists()


def test_a_time_budget_is_converted_to_steps_once(metadata_path, home, monkeypatch):
    minutes = 0.015  # nominally 4 steps

    def interrupt_training(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as slow_machine, pytest.raises(KeyboardInterrupt):
        slow_machine.setattr(finetuning._FinetuneJob, "measure_step_seconds", lambda *arguments: 0.4)
        slow_machine.setattr(finetuning._FinetuneJob, "train", interrupt_training)
        select_model(metadata_path, minutes=minutes)
    checkpoint_path = select_model(metadata_path, minutes=minutes).checkpoint_path
    arrays, record = load_arrays(checkpoint_path)
    assert record["steps"] == len(record["losses"]) == 2

    # Release 0.4.0 recorded no steps, and stored a model that its time budget had cut short.
    save_arrays(checkpoint_path, arrays, **{key: record[key] for key in record.keys() - {"steps", "seen"}})
    assert select_model(metadata_path, minutes=minutes).checkpoint_path != checkpoint_path and count_models(home) == 2
    assert evaluate(metadata_path, "results", checkpoint=checkpoint_path).metrics["why"] == "its checkpoint was given"


def test_a_replaced_loss_trains_another_model(metadata_path, home, monkeypatch):
    original = select_model(metadata_path, steps=1)
    pipeline = create_pipeline(metadata_path, steps=1)
    fingerprint, compute_patch_loss = pipeline.compute_fingerprint(), patch_task.compute_patch_loss
    with monkeypatch.context() as replaced:
        replaced.setenv("WILDNB_EXPECTED_CODE", pipeline.hash_custom_code())
        replaced.setattr(patch_task, "compute_patch_loss", lambda *arguments: 2 * compute_patch_loss(*arguments))
        losses = select_model(metadata_path, steps=1).read_training_record()["losses"]
        assert losses == [2 * original.read_training_record()["losses"][0]]
        assert pipeline.compute_fingerprint() != fingerprint
        with pytest.raises(UserError, match="another process"):
            pipeline.check()
    assert select_model(metadata_path, steps=1) == original and count_models(home) == 2


MODEL_CELL = """
import torch
from wildnb.api import EmbeddingModel
SIZE = 2
def embed_image(image):
    return [float(value) for value in image.image.convert("L").resize((SIZE, SIZE)).tobytes()]
def build_model(spec):
    return EmbeddingModel(spec, lambda images, device: torch.tensor([*map(embed_image, images)]))
"""


def test_an_edited_notebook_model_gives_new_scores(metadata_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "notebook_cells", notebook := ModuleType("notebook_cells"))
    monkeypatch.setattr(registry, "_REGISTERED_SPECS", {})
    register_model(ModelSpec("tiny", "notebook_cells:build_model"))
    scores = []
    for cell in (MODEL_CELL, "SIZE = 5"):
        exec(cell, vars(notebook))
        scores.append(evaluate(metadata_path, "results", backend="tiny", steps=0).matches["score"].tolist())
    assert scores[0] != scores[1]


def test_unmodified_components_add_nothing_to_cache_keys():
    actual = {component: source_code.hash_component_source(component) for component in source_code.COMPONENT_MODULES}
    assert actual == source_code.BASELINE_HASHES, f"If no result changed, set BASELINE_HASHES = {actual}"
    for component, module_names in source_code.COMPONENT_MODULES.items():
        for module_name in module_names:
            import_module(f"wildnb.{module_name}")
        assert source_code.hash_modifications(component) == []


@pytest.mark.parametrize(
    ("component", "target", "value"),
    [
        ("finetuning", "training.matcher_task.MATCHER_TASK_CONFIG", MatcherTaskConfig(margin=0.2)),
        ("finetuning", "training.trainer.MAX_WORKER_COUNT", 1),
        ("finetuning", "training.patch_task.warp_and_jitter", lambda images, rng: images),
        ("backend", "models.patch.PatchMatcher.score_pairs", lambda self, features0, features1, pairs: 0),
        ("mining", "training.mining.select_top_pairs", lambda dataset, pairs, top_k: pairs),
        ("adafreq", "training.adafreq_task.compute_equilibrium_loss", lambda *tokens: 0),
    ],
)
def test_a_replacement_changes_its_components_hash(component, target, value, monkeypatch):
    original_count = len(source_code.hash_modifications(component))
    monkeypatch.setattr(f"wildnb.{target}", value)
    assert len(source_code.hash_modifications(component)) == original_count + 1


def test_a_checkpoint_is_not_measured_or_calibrated_on_its_training_images(metadata_path, monkeypatch):
    metadata = pd.read_csv(metadata_path, dtype=str)
    shutil.copy(metadata_path.parent / metadata["path"][0], metadata_path.parent / "copy.jpg")
    copied_query = metadata.iloc[[0]].assign(path="copy.jpg", split="test", encounter="later", box="2,2,150,100")
    pd.concat([metadata, copied_query]).to_csv(metadata_path, index=False)
    checkpoint_path = select_model(metadata_path, steps=1, protocol="legacy").checkpoint_path
    arrays, record = load_arrays(checkpoint_path)
    dataset = create_pipeline(metadata_path, protocol="legacy").dataset
    is_trained = dataset.metadata["image_hash"].isin(record["seen"])
    assert not is_trained.iloc[0] and not is_trained[dataset.with_validation().get_column("split") != "train"].any()

    metadata.assign(split="train").to_csv(metadata_path, index=False)
    with monkeypatch.context() as patch:  # the 12 untrained encounters then suffice
        patch.setattr("wildnb.retrieval.calibration.CALIBRATION_CONFIG", CalibrationConfig(min_encounter_count=5))
        calibration = fit_reidentifier(metadata_path, checkpoint=checkpoint_path).classifier.calibration
    assert 0 < calibration.encounter_count == 24 - is_trained.sum() and not calibration.is_texture_only

    shutil.copy(metadata_path.parent / metadata["path"][is_trained.idxmax()], metadata_path.parent / "copy.jpg")
    pd.concat([metadata, copied_query]).to_csv(metadata_path, index=False)
    for option in ("checkpoint", "initial_checkpoint"):
        with pytest.raises(UserError, match=r"was trained on 1 of the 9 query photos .* copy\.jpg"):
            evaluate(metadata_path, "results", **{option: checkpoint_path})

    unrecorded = {key: record[key] for key in record.keys() - {"seen", "index"}}
    unrecorded_path = save_arrays(metadata_path.with_name("m.safetensors"), arrays, **unrecorded)
    reidentifier = fit_reidentifier(metadata_path, checkpoint=unrecorded_path)
    assert reidentifier.classifier.calibration.encounter_count == 0
    assert "does not record its training photos" in reidentifier.description


def test_adafreq_does_not_train_on_validation_images(metadata_path, workspace):
    options = AdaFreqOptions(dataset=str(metadata_path), protocol="catalogue", device="cpu")
    ((_, train_indices),) = AdaFreqPipeline(options, workspace).training_sets
    expected = create_pipeline(metadata_path).dataset.get_indices("train").tolist()
    assert train_indices.tolist() == expected and len(expected) == 13


def test_run_outputs_hold_no_absolute_path_and_edits_survive(metadata_path, tmp_path):
    edit_metadata(metadata_path, lambda metadata: metadata.assign(path=f"{metadata_path.parent}/" + metadata["path"]))
    edit_metadata(metadata_path, lambda metadata: set_cells(metadata, 0, "path", str(tmp_path / "elsewhere/lost.jpg")))
    evaluate(metadata_path, "results", steps=0)
    page = (tmp_path / "results/report.html").read_text()
    assert tmp_path.name not in page and "lost.jpg" in page
    assert read_json("results/metrics.json")["kept"] == "pretrained"

    (tmp_path / "results/matches.csv").write_text("checked")
    result = CliRunner().invoke(cli, ["evaluate", "--dataset", str(metadata_path), "--steps", "0", "--out", "results"])
    assert "was edited" in str(result.exception) and (tmp_path / "results/matches.csv").read_text() == "checked"
