"""A run crops as a `Reidentifier` does, and a submission leaves that to its jobs."""

from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from metadata_files import invoke_command
from support import slow

from wildnb import Reidentifier, evaluate
from wildnb.cli.common import load_job_inputs
from wildnb.data.demo import draw_trap_frame
from wildnb.data.images import parse_box
from wildnb.execution.slurm import SlurmClient
from wildnb.execution.submissions import JobGraph, create_submission
from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.runs import Pipeline, create_evaluation_notebook
from wildnb.retrieval.mask_store import MaskStore
from wildnb.utils.errors import UserError
from wildnb.utils.settings import load_workspace
from wildnb.utils.storage import ALL_SHARDS
from wildnb.utils.weights import DETR

DETECTOR_SOURCE = """
class CornerDetector:
    def detect_animals(self, images):
        return [([[0.02, 0.1, 0.4, 0.475]], [0.95]) for image in images]
"""
OPTIONS = {"steps": 1, "batch_size": 2, "device": "cpu"}


@pytest.fixture
def metadata_path(shared_features):
    "Three frames of each of two animals, each at another station. The last is a query."
    rows = []
    for station in range(6):
        draw_trap_frame(station, {station % 2: (16, 58)}).save(f"{station}.jpg")
        rows.append((f"{station}.jpg", f"cat {station % 2}", f"site {station}", "train" if station < 4 else "test"))
    pd.DataFrame(rows, columns=["path", "identity", "station", "split"]).to_csv("frames.csv", index=False)
    Path("corner_detector.py").write_text(DETECTOR_SOURCE)
    Path("settings.ini").write_text("[wildnb]\ndetector = corner_detector.py:CornerDetector\n")
    return Path("frames.csv").absolute()


def create_graph(metadata_path, shard_count, **options):
    pipeline = Pipeline(PipelineConfig(metadata_path, **OPTIONS | options), workspace := load_workspace())
    pipeline.check()
    stage = create_evaluation_notebook(pipeline, Path("out"))
    return JobGraph([stage], SlurmClient(workspace, use_slurm=False), shard_count)


def list_incomplete_steps(graph):
    incomplete_jobs = (job for name, job in graph.jobs.items() if graph.stages[name].is_complete(ALL_SHARDS) is False)
    return [job.parameters.get("step", job.notebook) for job in incomplete_jobs]


def test_a_submission_a_run_and_a_reidentifier_share_their_crops_and_model(metadata_path, home, monkeypatch):
    submission = create_submission(graph := create_graph(metadata_path, 2))
    assert list_incomplete_steps(graph) == ["crop", "cache", "score", "aggregate", "finetune"]
    assert list_incomplete_steps(create_graph(metadata_path, 1))[0] == "cache" and not (home / "crops").exists()

    dataset = evaluate(metadata_path, "out", **OPTIONS).dataset
    assert all(parse_box(box, (768, 576))[2] < 384 for box in dataset.get_column("crop_box"))
    gallery = Reidentifier(**OPTIONS).fit(metadata_path).gallery
    assert gallery.crop_hashes.tolist() == dataset.crop_hashes[:4].tolist() and len(list(home.glob("models/*"))) == 1

    monkeypatch.setattr(MaskStore, "__init__", None)  # a login node needs no network
    graph = create_graph(metadata_path, 2)
    assert not list_incomplete_steps(graph) and create_submission(graph).directory == submission.directory

    *_, job = submission.jobs.values()
    verify_inputs = partial(submission.verify_inputs, job, lambda job: load_job_inputs(job, load_workspace()))
    verify_inputs()
    Path("settings.ini").write_text("[wildnb]\ndetector = none\n")
    with pytest.raises(UserError, match=r"Changed since submission: .*detector"):
        verify_inputs()


@pytest.mark.parametrize("options", [{"protocol": "legacy"}, {"crop": "none"}, {"recipe": "paper", "backend": "xfeat"}])
def test_no_job_of_an_uncropped_run_crops(options, dataset_directory, workspace):
    pipeline = Pipeline(PipelineConfig(dataset_directory, **options), workspace, inspect=False)
    graph = JobGraph([create_evaluation_notebook(pipeline, Path("out"))], SlurmClient(workspace, use_slurm=False), 2)
    assert {load_job_inputs(job, workspace).crop_mode for job in graph.jobs.values()} == {"none"}
    assert "crop" not in [job.parameters.get("step") for job in graph.jobs.values()]


def test_the_detector_is_an_input_only_of_whole_frames(metadata_path, dataset_directory):
    Path("settings.ini").write_text("")
    weights_path = DETR.bind((workspace := load_workspace()).weights).fetch()
    assert weights_path in Pipeline(PipelineConfig(metadata_path), workspace).list_input_files()
    assert weights_path not in Pipeline(PipelineConfig(dataset_directory), workspace).list_input_files()


@slow
def test_mine_check_does_not_crop_and_the_crop_job_does(metadata_path, home):
    with pytest.raises(UserError, match=r"crops of .* are not cached\. Run: wildnb mine cache"):
        invoke_command("mine", "check", "--dataset", metadata_path, "--protocol", "strict", "--local")
    assert not (home / "crops").exists()

    submission = create_submission(create_graph(metadata_path, 2))
    (task,) = submission.list_tasks(next(iter(submission.jobs.values())))
    task.run(partial(load_job_inputs, workspace=load_workspace()))
    assert "crop" not in list_incomplete_steps(create_graph(metadata_path, 2))
