"""`wildnb mine` without a cluster."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from metadata_files import invoke_command
from support import read_json, read_published_indices, slow

from wildnb.utils.errors import UserError

SIDECAR_KEYS = "dataset protocol backend variant weights cache_dir gallery_split query_gallery_rule split entries"


@slow
def test_the_steps_that_plan_prints(dataset_directory, home):
    plan = invoke_command("mine", "plan", "--dataset", dataset_directory, "--local")
    assert not home.exists() and "120 pairs" in plan
    commands = [[*shlex.split(line)[1:], "--local"] for line in plan.splitlines() if "wildnb mine " in line]
    view, cache, check, submit = commands
    with pytest.raises(UserError, match=r"(?s)wildnb mine view.*wildnb mine cache"):
        invoke_command(*check)

    for arguments in (view, cache, check, submit):
        invoke_command(*arguments)
    indices, view_directory = read_published_indices(home), home / re.search("View: (.*)", plan)[1]
    assert indices["val"] == indices["test"] and len(indices["train"]) == 16
    for entry in indices["train"] + indices["test"]:
        identity, collection = entry["query_frame"].split("/")[1:3]
        assert all(
            path.startswith(f"train/{identity}/") and f"/{collection}/" not in path for path in entry["positives"]
        )
        assert len(entry["negatives"]) == 5 and all((view_directory / path).is_file() for path in entry["negatives"])
    sidecar = read_json(re.search(r"Indices: (.*_val_combined)", plan)[1] + ".metadata.json")
    assert set(SIDECAR_KEYS.split()) <= set(sidecar) and sidecar["legacy_alias_of"] == "test"
    assert [sidecar[name] for name in ("frames_per_collection", "top_k_frames", "top_m")] == [20, 5, 10]

    assert "nothing was submitted" in invoke_command(*submit)
    with pytest.raises(UserError, match="--overwrite"):
        invoke_command(*submit, "--candidates", 2)
    assert read_published_indices(home) == indices
    invoke_command(*submit, "--candidates", 2, "--overwrite")
    assert {len(entry["negatives"]) for entry in read_published_indices(home)["train"]} == {2}


@slow
@pytest.mark.usefixtures("shared_features")
def test_aggregation_refuses_a_foreign_shard_and_only_that_is_redone(dataset_directory, home):
    arguments = ["--dataset", dataset_directory, "--protocol", "strict", "--local"]
    for step in ("view", "cache", "submit"):
        invoke_command("mine", step, *arguments)
    indices = read_published_indices(home)
    assert all("/strict/" in str(path) for path in home.glob("mining-outputs/**/*.json"))
    assert {entry["query_frame"].split("/")[0] for entry in indices["val"]} == {"val"}

    block_path, other_path = sorted(home.glob("mining/*/block-*"))[:2]
    block_path.write_bytes(other_path.read_bytes())
    with pytest.raises(UserError, match=block_path.name):
        invoke_command("mine", "submit", *arguments, "--overwrite")
    status = invoke_command("status")
    assert block_path.name in status and "notebook: " in status
    block_path.unlink()
    assert "Running here, 2 of 2" in invoke_command("mine", "submit", *arguments, "--overwrite")
    assert read_published_indices(home) == indices


def test_check_lists_every_problem_at_once(dataset_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("WILDNB_WEIGHTS", str(tmp_path / "empty"))
    with pytest.raises(UserError) as error:
        invoke_command("mine", "check", "--dataset", dataset_directory, "--backend", "rdd", "--local")
    assert all(part in str(error.value) for part in ["rdd_v2.pt", "rdd_lg_v2.pt", "The view", "The rdd cache"])


@slow
def test_a_large_dataset_respects_the_array_limit(home, tmp_path):
    indices = np.arange(140_000)
    columns = {"path": [f"{index}.jpg" for index in indices], "identity": indices // 14, "encounter": indices // 2}
    pd.DataFrame(columns).to_csv("large.csv", index=False)
    (tmp_path / "settings.ini").write_text("[wildnb]\nmax_tasks = 700\n[slurm]\npartition = gpu\ngres = gpu:1\n")
    arguments = ["--dataset", "large.csv", "--backend", "loma", "--device", "cuda", "--dry-run"]
    assert re.search(r"train: 11\d,\d+ anchors, 6,27\d,\d+,\d+ pairs", invoke_command("mine", "plan", *arguments))
    train, test, aggregate = invoke_command("mine", "submit", *arguments).splitlines()[:3]
    assert all("--array=0-699" in line and "--gres=gpu:1" in line for line in (train, test))
    assert "--partition=gpu" in aggregate and "--gres" not in aggregate and not home.exists()
    with pytest.raises(UserError, match="at most 700"):
        invoke_command("mine", "submit", "--shards", 701, *arguments)


def test_a_backend_can_mine_for_a_recipe_that_it_cannot_train(dataset_directory):
    arguments = ["--dataset", dataset_directory, "--backend", "patch", "--recipe", "paper", "--local"]
    assert "120 pairs" in invoke_command("mine", "plan", *arguments)
