"""Job graphs and frozen inputs, without a cluster."""

import shlex
from collections import Counter
from functools import partial
from pathlib import Path

import pytest
from metadata_files import invoke_command
from support import REPOSITORY_ROOT, read_json
from user_code import write_user_code

from wildnb.cli.common import load_job_inputs
from wildnb.data.demo import draw_animal
from wildnb.execution.slurm import SlurmClient
from wildnb.execution.submissions import JobGraph, Submission, create_submission
from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.publishing import create_publishing_notebook
from wildnb.pipeline.runs import Pipeline, create_evaluation_notebook
from wildnb.utils.errors import UserError


def count_steps(graph):
    return Counter(job.parameters.get("step", job.notebook) for job in graph.jobs.values())


def test_runs_share_the_jobs_that_they_have_in_common(dataset_directory, workspace):
    config = PipelineConfig(dataset_directory, recipe="paper", mined_by="loma", shortlist="resnet18", device="cpu")
    pipeline, client = Pipeline(config, workspace, inspect=False), SlurmClient(workspace, use_slurm=False)
    stages = [
        create_evaluation_notebook(pipeline.replace(backend=backend, seed=seed), Path(f"{backend}-{seed}"))
        for backend, seed in [("loma", 0), ("loma", 1), ("rdd", 0)]
    ]
    expected = {"cache": 2, "score": 1, "aggregate": 1, "finetune": 3, "evaluate": 3}
    assert count_steps(JobGraph(stages, client)) == expected
    graph = JobGraph(stages, client, shard_count=2)
    assert count_steps(graph) == expected | {"extract": 3, "rank": 3}
    names = list(graph.jobs)
    assert all(set(graph.jobs[name].dependency_names) <= set(names[:index]) for index, name in enumerate(names))


def test_a_dataset_name_never_reaches_a_shell(dataset_directory):
    dataset = dataset_directory.rename("it's $(x)")
    output = invoke_command("mine", "submit", "--dataset", dataset, "--local", "--dry-run", "--shards", 3)
    train, test, aggregate = (shlex.split(line, comments=True) for line in output.splitlines()[:3])
    assert "--array=0-2" in train and "--array=0-2" in test and "--dependency=afterok:JOB1:JOB2" in aggregate
    assert "$" not in output


def test_a_job_names_the_input_that_changed(dataset_directory, workspace):
    pipeline = Pipeline(PipelineConfig(dataset_directory, protocol="legacy"), workspace)
    graph = JobGraph([create_publishing_notebook(pipeline)], SlurmClient(workspace, use_slurm=False))
    (chunk_path,) = pipeline.factory.extraction_stages[0].run().iterdir()
    submission = create_submission(graph)
    assert create_submission(graph).directory == submission.directory
    job = next(iter(submission.jobs.values()))
    verify_inputs = partial(submission.verify_inputs, job, partial(load_job_inputs, workspace=workspace))

    for path, kind in [(dataset_directory / "metadata.csv", "the sheet"), (chunk_path, "the cache file")]:
        content = path.read_bytes()
        path.write_bytes(content[:-1] + b" ")
        with pytest.raises(UserError, match=f"Changed since submission: {kind}"):
            verify_inputs()
        path.write_bytes(content)
        verify_inputs()

    draw_animal(9, 9)[0].save(pipeline.dataset.get_column("file")[0])
    with pytest.raises(UserError, match="Changed since submission: the photos"):
        verify_inputs()


def test_a_users_code_is_frozen(dataset_directory, workspace, tmp_path, monkeypatch):
    submissions = []
    monkeypatch.setattr(
        "wildnb.execution.submissions.submit_jobs", lambda graph, _: submissions.append(create_submission(graph))
    )
    arguments = write_user_code(code_path := tmp_path / "frozen_code.py")
    invoke_command("finetune", "--dataset", dataset_directory, *arguments, "--out", "out", "--submit", "--local")
    (submission,) = submissions
    *_, job = submission.jobs.values()
    load_inputs = partial(load_job_inputs, workspace=workspace)
    submission.verify_inputs(job, load_inputs)

    with monkeypatch.context() as patch:  # code that is in none of the frozen files
        patch.setattr("wildnb.training.losses.compute_patch_loss", lambda *_: 0)
        with pytest.raises(UserError, match="Changed since submission: the code"):
            submission.verify_inputs(job, load_inputs)
    code_path.write_text(code_path.read_text().replace("100", "200"))
    with pytest.raises(UserError, match=f"Changed since submission: the Python file {code_path}"):
        submission.verify_inputs(job, load_inputs)


def test_a_stored_job_keeps_its_keys():
    (path,) = REPOSITORY_ROOT.glob("tests/stored/format-1/submissions/*/submission.json")
    expected = [record | {"output": None} for record in read_json(path)["jobs"]]
    assert [job.to_record() for job in Submission(path.parent).jobs.values()] == expected
