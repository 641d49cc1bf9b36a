"""A recipe trains only if the result could be kept, and keeps it only if validation prefers it."""

import pandas as pd
import pytest

from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.runs import Pipeline
from wildnb.training import selection
from wildnb.training.stages import FinetuneStage
from wildnb.utils.settings import load_workspace
from wildnb.utils.storage import run_with_dependencies

pytestmark = pytest.mark.usefixtures("shared_features")


class TrainingStarted(Exception):
    pass


def create_stage(dataset_directory, **options):
    return Pipeline(PipelineConfig(dataset=str(dataset_directory), **options), load_workspace()).factory.selection_stage


def set_top1(monkeypatch, pretrained, adapted=None):
    def measure_cascade(cascade, *_):
        return dict.fromkeys(["top1", "reciprocal_rank"], adapted if cascade.checkpoint_paths else pretrained)

    monkeypatch.setattr(selection, "measure_cascade", measure_cascade)


@pytest.fixture
def forbid_training(monkeypatch):
    def raise_error(*_):
        raise TrainingStarted

    monkeypatch.setattr(FinetuneStage, "run", raise_error)


@pytest.mark.usefixtures("forbid_training")
def test_one_image_of_each_identity_uses_the_pretrained_model(dataset_directory):
    metadata = pd.read_csv(metadata_path := dataset_directory / "metadata.csv")
    metadata[metadata.index % 6 == 0].to_csv(metadata_path, index=False)
    run_with_dependencies(create_stage(dataset_directory))
    stage = create_stage(dataset_directory)
    assert stage.is_complete() and stage.result.selected_model == "pretrained" and not stage.result.checkpoint_path
    assert not create_stage(dataset_directory, steps=1).is_complete()


@pytest.mark.usefixtures("forbid_training")
def test_training_starts_only_if_a_perfect_model_would_be_kept(dataset_directory, monkeypatch):
    set_top1(monkeypatch, 0)
    with pytest.raises(TrainingStarted):
        run_with_dependencies(create_stage(dataset_directory))
    set_top1(monkeypatch, 0.9)
    run_with_dependencies(stage := create_stage(dataset_directory))
    assert stage.is_complete() and "90.0%, which adapting could not clearly improve" in stage.result.reason
    with pytest.raises(TrainingStarted):
        run_with_dependencies(create_stage(dataset_directory, minutes=1))


def test_few_validation_images_must_show_a_clear_gain(dataset_directory, monkeypatch):
    set_top1(monkeypatch, 0.75, 1)
    run_with_dependencies(stage := create_stage(dataset_directory, steps=1, batch_size=2, train="matcher"))
    assert stage.result.selected_model == "pretrained" and stage.result.checkpoint_path.exists()
    monkeypatch.setattr(selection, "SELECTION_CONFIG", selection.SelectionConfig(min_query_count=2))
    run_with_dependencies(stage := create_stage(dataset_directory, steps=1, batch_size=2, train="matcher"))
    assert stage.result.selected_model == "adapted"
