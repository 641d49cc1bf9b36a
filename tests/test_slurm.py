"""Submissions on a real Slurm, which WILDNB_TEST_SLURM names by its slurm.conf. The tests cancel its jobs."""

import json
import os
import shutil
import time
from pathlib import Path

import pandas as pd
import pytest
from metadata_files import invoke_command
from support import (
    BIN_DIRECTORY,
    REPOSITORY_ROOT,
    read_json,
    read_published_indices,
    read_trained_weights,
    require,
    run_command,
    run_wildnb,
    wait_until,
)
from user_code import write_user_code

from wildnb.pipeline.config import PipelineConfig
from wildnb.pipeline.runs import Pipeline
from wildnb.utils.settings import load_workspace
from wildnb.utils.storage import run_with_dependencies
from wildnb.utils.weights import RESNET18


def list_queue(columns="%i"):
    return run_command("squeue", "--me", "--noheader", "--array", f"--format={columns}").splitlines()


@pytest.fixture(autouse=True)
def cluster(monkeypatch):
    require(configuration := os.environ.get("WILDNB_TEST_SLURM"), "WILDNB_TEST_SLURM names no test cluster")
    monkeypatch.setenv("SLURM_CONF", configuration)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # results agree bit for bit only at equal numbers of threads
    monkeypatch.setenv("PATH", f"{BIN_DIRECTORY}:{os.environ['PATH']}")
    yield
    if job_ids := list_queue():
        run_command("scancel", *job_ids)


def wait_for_jobs():
    "Wait for the queue to empty, and return the statuses of the latest submission's jobs."
    wait_until(lambda: time.sleep(0.5) or not list_queue(), 600)  # each poll starts a process
    return json.loads(invoke_command("status", "--json"))[-1]["jobs"]


def assert_all_done():
    jobs = wait_for_jobs()
    assert all(set(job["tasks"]) == {"done"} for job in jobs), invoke_command("status")
    return jobs


def run_sbatch(script_name, *arguments):
    run_command("sbatch", "--wait", REPOSITORY_ROOT / f"slurm/{script_name}.sbatch", *arguments)


def create_factory(dataset, **options):
    return Pipeline(PipelineConfig(dataset, device="cpu", **options), load_workspace()).factory


def mine_without_shards(home, dataset, **options):
    "Delete the mined scores, and return the indices that this process mines from the cached features."
    for name in ("mining", "pairs"):
        shutil.rmtree(home / name)
    factory = create_factory(dataset, protocol="legacy", **options)
    indices = {split: read_json(run_with_dependencies(factory.get_index_stage(split))) for split in ("train", "test")}
    return indices | {"val": indices["test"]}


@pytest.mark.usefixtures("shared_masks")
def test_from_view_to_evaluation(write_real_metadata, real_weights, home):
    arguments = ["--dataset", metadata_path := write_real_metadata(4), "--backend", "xfeat", "--candidates", 10]
    invoke_command("mine", "view", *arguments)
    run_sbatch("mine", "cache", *arguments)
    invoke_command("mine", "check", *arguments)
    invoke_command("mine", "submit", *arguments, "--shards", 2)
    assert [job["tasks"]["done"] for job in assert_all_done()] == [2, 2, 2, 2, 1]
    assert read_published_indices(home) == mine_without_shards(home, metadata_path, backend="xfeat", candidates=10)

    arguments += ["--protocol", "legacy", "--steps", 2, "--shortlist", "resnet18", "--k", 5]
    output = invoke_command("evaluate", *arguments, "--out", "sharded", "--submit", "--shards", 2)
    assert output.count("Submitted") == 4  # the features and the index exist already
    assert [job["tasks"]["done"] for job in assert_all_done()[-4:]] == [1, 2, 2, 1]
    shutil.rmtree(home / "rankings")
    run_sbatch("evaluate", *arguments, "--out", "whole")
    assert read_json("sharded/metrics.json")["adapted"] == read_json("whole/metrics.json")["adapted"]
    assert Path("sharded/matches.csv").read_text() == Path("whole/matches.csv").read_text()


@pytest.mark.usefixtures("shared_masks")
def test_a_killed_mining_task_is_the_only_one_run_again(write_real_metadata, real_weights, home):
    metadata_path, options = write_real_metadata(4), {"backend": "xfeat", "candidates": "all"}
    create_factory(metadata_path, protocol="legacy", **options).extraction_stages[0].run()
    arguments = ["--dataset", metadata_path, "--backend", "xfeat", "--candidates", "all", "--shards", 2]
    for step in ("view", "submit"):
        invoke_command("mine", step, *arguments)
    wait_until(lambda: list(home.glob("mining/*/block-0000000-*")))
    task_id = next(line.split()[0] for line in list_queue("%i %K %j") if " 0 " in line and "-score-train-" in line)
    run_command("scancel", "--signal=KILL", "--full", task_id)
    jobs = wait_for_jobs()
    assert [job["tasks"] for job in jobs] == [{"failed": 1, "done": 1}, {"done": 2}, {"not run": 1}]
    assert Path(jobs[0]["failures"][0]["notebook"]).exists() and not read_published_indices(home)

    output = invoke_command("mine", "submit", *arguments)
    assert output.count("Submitted") == 2 and "1 of 2 tasks" in output
    assert "Submitted" not in invoke_command("mine", "submit", *arguments)
    assert_all_done()
    assert read_published_indices(home) == mine_without_shards(home, metadata_path, **options)


@pytest.mark.usefixtures("shared_features")
def test_fine_tuning_survives_the_time_limit_and_preemption(dataset_directory, home):
    arguments = ["finetune", "--dataset", dataset_directory, "--steps", 20, "--batch-size", 4]
    run_wildnb(*arguments, "--out", "undisturbed")
    expected_weights = read_trained_weights(home)
    shutil.rmtree(home / "models")
    assert invoke_command(*arguments, "--out", "out", "--submit").count("Submitted") == 1
    wait_until(lambda: list(home.glob("models/*/state.safetensors")))
    (job_id,), (log_path,) = list_queue(), home.glob("submissions/*/*-finetune-*/0.log")
    run_command("scancel", "--batch", "--signal=USR1", job_id)  # Slurm's warning of the time limit
    wait_until(lambda: "Resuming at step" in log_path.read_text())
    run_command("scontrol", "requeue", job_id)  # what pre-emption does
    assert_all_done()
    assert log_path.read_text().count("Resuming at step") == 2 and read_trained_weights(home) == expected_weights


@pytest.mark.parametrize("kind", ["code", "weights file", "cache file"])
def test_jobs_stop_and_name_what_changed(kind, dataset_directory, workspace, home, tmp_path, monkeypatch):
    for name in ("wildnb", "nbs/runs", "assets", "slurm"):
        shutil.copytree(REPOSITORY_ROOT / name, tmp_path / "code" / name)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "code"))
    monkeypatch.setenv("WILDNB_WEIGHTS", str(tmp_path / "weights"))
    weights_path = RESNET18.bind(tmp_path / "weights").local_path
    weights_path.parent.mkdir(parents=True)
    shutil.copy(RESNET18.bind(workspace.weights).fetch(), weights_path)
    (tmp_path / "settings.ini").write_text("[slurm.mine]\nbegin = now+1hour\n")
    (chunk_path,) = create_factory(dataset_directory, protocol="legacy").extraction_stages[0].run().iterdir()
    invoke_command("mine", "view", "--dataset", dataset_directory)
    run_wildnb("mine", "submit", "--dataset", dataset_directory)

    module_path = tmp_path / "code/wildnb/training/mining.py"
    path = {"code": module_path, "weights file": weights_path, "cache file": chunk_path}[kind]
    status = path.stat()
    path.write_bytes(path.read_bytes()[:-1] + b" ")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    for job_id in list_queue("%A")[::-1]:
        run_command("scontrol", "update", f"JobId={job_id}", "StartTime=now")
    causes = [failure["cause"] for job in wait_for_jobs() for failure in job["failures"]]
    expected = "wildnb's code" if kind == "code" else f"the {kind} {path}"
    assert len(causes) == 2 and all(f"Changed since submission: {expected}" in cause for cause in causes)
    assert not list(home.glob("mining*/**/*.*"))


def test_a_sweep_with_user_code_passes_odd_names_as_text(dataset_directory, share_caches, tmp_path, monkeypatch):
    odd_name = 'it\'s "a" $(touch ran) `touch ran` 100%j'
    monkeypatch.setenv("WILDNB_HOME", str(tmp_path / f"home {odd_name}"))
    share_caches(tmp_path / f"home {odd_name}")
    metadata_path = dataset_directory / "metadata.csv"
    pd.read_csv(metadata_path).replace({"animal-00": odd_name}).to_csv(metadata_path, index=False)
    dataset, output_directory = dataset_directory.rename(tmp_path / odd_name), tmp_path / f"out {odd_name}"
    user_arguments = write_user_code(dataset / "sweep_code.py")
    invoke_command("mine", "view", "--dataset", dataset)
    run_sbatch("mine", "cache", "--dataset", dataset, *user_arguments[:2])
    arguments = ["--dataset", dataset, *user_arguments, "--seed", 0, "--seed", 1, "--steps", 2]
    run_wildnb("sweep", *arguments, "--out", output_directory)
    assert len(assert_all_done()) == 8  # cache, score and aggregate once; two models and reports; the results

    results = pd.read_csv(output_directory / "results.csv")
    assert results[["dataset", "backend", "seeds"]].to_numpy().tolist() == [[odd_name, "small-patch", 2]]
    match_paths = list(output_directory.glob("*/small-patch/seed-*/matches.csv"))
    assert len(match_paths) == 2 and all(odd_name in set(pd.read_csv(path)["identity"]) for path in match_paths)
    assert (output_directory / "shortlists.png").exists() and not list(tmp_path.rglob("ran"))


def test_an_adafreq_sweep(dataset_directory):
    arguments = ["--dataset", dataset_directory, "--protocol", "catalogue", "--size", 28, "--steps", 1]
    invoke_command("adafreq", "sweep", *arguments, "--study", "share", "--out", "out")
    assert len(assert_all_done()) == 7
    run_names = pd.read_csv("out/ablation.csv")["run"].tolist()
    assert run_names == ["pretrained", "full", "full, fused", "share-0.25", "share-0.75"]
    assert "Submitted" not in invoke_command("adafreq", "sweep", *arguments, "--study", "share", "--out", "out")

    run_sbatch("adafreq", "train", *arguments, "--out", "alone")
    assert Path("alone/model.safetensors").read_bytes() == Path("out/full/seed-0/model.safetensors").read_bytes()
