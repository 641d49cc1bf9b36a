"""Sweeps vary any option, and their tables never mix two experiments."""

import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from metadata_files import invoke_command

from wildnb.cli.common import load_job_inputs
from wildnb.execution.submissions import create_submission
from wildnb.metrics.retrieval import summarize_metrics
from wildnb.reporting.results import build_ablation_table, build_results_table, plot_shortlist_curves, read_experiments
from wildnb.utils.errors import UserError
from wildnb.utils.io import write_record

LABELS = [0, 0, 1, 1]


def create_metrics(hits, is_released=False):
    metrics = summarize_metrics({"top1": np.array(hits), "map": np.array(hits) / 2}, np.array(LABELS))
    per_query = {} if is_released else {"per_query": {"label": LABELS, "top1": hits, "map": [hit / 2 for hit in hits]}}
    return metrics | per_query | {"queries": len(hits), "top1_by_shortlist": []}


def write_run(directory, hits, dataset="lynx", is_released=False, changes=None, **options):
    "Write the record of a run whose pretrained model has only the first hit. `changes` replaces keys of the record."
    record = {"dataset": dataset, "backend": "loma", "k": 5, "in_registry": False, "kept": "adapted", "checkpoint": "x"}
    record |= {"pretrained": create_metrics([1, 0, 0, 0], is_released), "adapted": create_metrics(hits, is_released)}
    record["options"] = {"dataset": dataset, "recipe": "default", "seed": 0} | options
    record["gain"] = {"intervals": {"top1": [0.125, 0.875]}}
    record |= {} if is_released else {"inputs_hash": "a", "split_hash": "a", "version": "1"}
    write_record(Path(directory, "metrics.json"), record | (changes or {}))


def read_table(name, metric="top-1"):
    return pd.read_csv(
        name, dtype={"dataset": str}, keep_default_na=False, na_values={"sd": "", "from": "", "to": ""}
    ).query("metric == @metric")


@pytest.fixture
def graphs(monkeypatch):
    "The job graphs that commands would have submitted."
    graphs = []
    monkeypatch.setattr("wildnb.execution.submissions.submit_jobs", lambda graph, _: graphs.append(graph))
    return graphs


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("wildnb.reporting.results.save_figure", lambda figure, path: path)


@pytest.mark.parametrize("command", [["sweep"], ["adafreq", "sweep", "--study", "share"]])
def test_a_second_sweep_with_other_options_is_refused(command, dataset_directory, graphs):
    def run_sweep(*arguments):
        invoke_command(*command, "--dataset", dataset_directory, "--local", "--out", "sweep", *arguments)

    run_sweep("--steps", "0")
    run_sweep("--steps", "0", "--seed", "1")
    for seed in ("0", "2"):
        with pytest.raises(UserError, match="steps was 0, is 3"):
            run_sweep("--steps", "3", "--seed", seed)
    assert len(graphs) == 2


def test_results_pool_only_seeds_of_one_experiment(tmp_path):
    for seed, (steps, inputs_hash, top1) in enumerate([(2, "a", 0.2), (2, "a", 0.4), (9, "a", 0.9), (2, "b", 0.5)]):
        scores = {"queries": 8, "top1": top1, "top1_by_shortlist": [top1]}
        metrics = {"dataset": "lynx", "backend": "patch", "k": None, "in_registry": False, "inputs_hash": inputs_hash}
        metrics |= {"options": {"dataset": "lynx", "recipe": "default", "steps": steps, "seed": seed}}
        write_record(
            tmp_path / f"lynx/patch/seed-{seed}/metrics.json", metrics | {"pretrained": scores, "adapted": scores}
        )
    runs = read_experiments(tmp_path)
    assert build_results_table(runs)[["options", "seeds", "adapted"]].to_numpy().tolist() == [
        ["inputs_hash=a, steps=2", 2, 30],
        ["inputs_hash=a, steps=9", 1, 90],
        ["inputs_hash=b, steps=2", 1, 50],
    ]
    assert len(plot_shortlist_curves(runs).axes[0].lines) == 6


def test_the_ablation_compares_only_runs_of_one_experiment(tmp_path):
    for run, seed, steps, mean_ap in [("plain", 0, 2, 0.2), ("full", 0, 2, 0.3), ("full", 1, 9, 0.9)]:
        scores = {"map": mean_ap, "minp": 0.1, "rank1": 0.5, "individuals": [[mean_ap, 1], [mean_ap, 1]]}
        recipe = {"steps": steps, "seed": seed, "branch": run == "full"}
        metrics = {"recipe": recipe, "protocol": "disjoint", "datasets": {"lynx": {"adapted": scores}}}
        write_record(tmp_path / run / f"seed-{seed}/metrics.json", metrics)
    assert build_ablation_table(tmp_path)[["run", "options", "mAP", "gain"]].to_numpy().tolist() == [
        ["plain", "steps=2", 20, 0],
        ["full", "steps=2", 30, 10],
        ["full", "steps=9", 90, 0],
    ]


def test_two_backends_with_one_name_are_refused(dataset_directory, tmp_path):
    arguments = []
    for name in ("first_model.py", "second_model.py"):
        (tmp_path / name).write_text("import wildnb\nspec = wildnb.ModelSpec('mine', print)")
        arguments += ["--backend", f"{name}:spec"]
    with pytest.raises(UserError, match="would share a directory"):
        invoke_command("sweep", "--dataset", dataset_directory, *arguments, "--local", "--dry-run", "--out", "sweep")


def test_a_sweep_varies_any_option(dataset_directory, workspace, graphs):
    arguments = ["--steps", 1, "--burst", "default", "--burst", 0, "--rotation", "upright", "--rotation", "any"]
    invoke_command("sweep", "--dataset", dataset_directory, *arguments, "--seed", 3, "--local", "--out", "out")
    jobs = [job for job in graphs[0].jobs.values() if job.notebook == "evaluate" and job.output_path]
    options = {Path(job.output_path).parts[-3:-1]: (job.options.get("burst"), job.options["rotation"]) for job in jobs}
    assert options == {
        (f"burst={'default' if burst is None else burst},rotation={rotation}", "seed-3"): (burst, rotation)
        for burst in (None, 0.0)
        for rotation in ("upright", "any")
    }
    submission = create_submission(graphs[0])
    for job in jobs:  # each has its own hash of the one dataset
        submission.verify_inputs(job, partial(load_job_inputs, workspace=workspace))


def test_a_bad_value_stops_a_sweep_before_any_output(dataset_directory):
    with pytest.raises(UserError, match="Did you mean 'both'"):
        invoke_command("sweep", "--dataset", dataset_directory, "--train", "matcher", "--train", "bot", "--out", "out")
    assert not Path("out").exists()


@pytest.mark.usefixtures("no_figures")
def test_runs_are_found_in_any_layout_and_compared_in_pairs():
    write_run("runs", [1, 1, 0, 0])
    write_run("runs/a/b/c/d", [1, 1, 1, 0], seed=1)
    shutil.copytree("runs/a", "runs/copy")
    write_run("elsewhere", [1, 1, 1, 1], train="both")
    Path("runs/link").symlink_to("../elsewhere")
    Path("runs/a/loop").symlink_to("..")
    write_run("runs/other split", [1, 1, 1, 1], train="descriptor", changes={"split_hash": "b"})
    Path("runs/a/metrics.json").write_text("{")
    Path("runs/a/b/metrics.json").write_text("[]")
    invoke_command("results", "runs", "--out", "tables")

    means = read_table("tables/results-metrics.csv").query("model == 'adapted'").set_index("options")
    assert means["seeds"].to_dict() == {"train=default": 2, "train=both": 1, "train=descriptor": 1}
    assert means.loc["train=default", ["mean", "sd", "from", "to"]].astype(float).tolist() == [62.5, 17.68, 25, 100]
    differences = read_table("tables/results-comparisons.csv")
    assert differences[["options", "baseline", "difference", "from", "to"]].to_numpy().tolist() == [
        ["train=default", "pretrained", 37.5, 25, 50],
        ["train=both", "pretrained", 75, 50, 100],
        ["train=descriptor", "pretrained", 75, 50, 100],
        ["train=both", "loma, adapted (train=default)", 37.5, 0, 75],
    ]
    assert read_table("tables/results-comparisons.csv", "mAP")["difference"].tolist() == [18.75, 37.5, 37.5, 18.75]
    assert "62.5 ± 17.7 (25.0 to 100.0)" in Path("tables/results.md").read_text(encoding="utf-8")
    assert r"62.5 $\pm$ 17.7 (25.0 to 100.0)" in Path("tables/results.tex").read_text()


@pytest.mark.usefixtures("no_figures")
def test_released_runs_are_pooled_only_with_their_like():
    write_run("0", [1, 1, 0, 0], is_released=True)
    write_run("1", [1, 1, 0, 0], is_released=True, seed=1)
    write_run("2", [1, 1, 1, 0], is_released=True, seed=2, changes={"pretrained": create_metrics([0, 0, 0, 0], True)})
    write_run("3", [1, 1, 1, 1], seed=3)
    invoke_command("results", ".")
    summary = pd.read_csv("results.csv").sort_values("adapted")
    assert summary[["seeds", "adapted"]].to_numpy().tolist() == [[2, 50], [1, 75], [1, 100]]
    differences = read_table("results-comparisons.csv")
    assert sorted(differences["from"].fillna(0)) == [0, 12.5, 50]  # none, the stored gain's, and per query


@pytest.mark.usefixtures("no_figures")
def test_names_stay_text_and_an_untrained_model_is_not_called_adapted():
    for index, name in enumerate(["007", "=1+1", "<b>a|b_c</b>\n$x$ 5% \\end"]):
        write_run(str(index), [1, 0, 0, 0], name, changes={"kept": "pretrained", "checkpoint": None})
    invoke_command("results", ".")
    means, markdown = read_table("results-metrics.csv"), Path("results.md").read_text(encoding="utf-8")
    assert {"007", "'=1+1"} < set(means["dataset"]) and set(means["model"]) == {"pretrained"}
    assert r"\<b\>a\|b\_c\</b\> \$x\$ 5% \\end" in markdown and "adapted" not in markdown
    assert (
        r"a\textbar{}b\_c\textless{}/b\textgreater{} \$x\$ 5\% \textbackslash{}end" in Path("results.tex").read_text()
    )
    Path("results.tex").write_text("edited")
    with pytest.raises(UserError, match=r"results\.tex was edited"):
        invoke_command("results", ".")


@pytest.mark.parametrize(
    ("arguments", "changes", "expected"),
    [
        ({}, {}, True),
        ({}, {"in_registry": False}, False),
        ({}, {"gallery": {"photos": 922}}, False),
        ({}, {"adapted": {"queries": 283, "top1": 1}}, False),
        ({"columns": "split=other"}, {}, False),
        ({"is_released": True}, {}, False),
    ],
)
def test_published_figures_need_the_papers_split(arguments, changes, expected, tmp_path):
    record = {"in_registry": True, "gallery": {"photos": 1514}, "adapted": {"queries": 428, "top1": 1}}
    write_run("run", [1, 1, 1, 1], "nyala", changes=record | changes, **arguments)
    assert (build_results_table(read_experiments(tmp_path)).loc[0, "published adapted"] == 75.7) == expected


@pytest.mark.usefixtures("no_figures")
def test_adafreq_runs_are_named_by_their_recipe_and_paired_in_every_section():
    for directory, recipe, hits in [("x", {"branch": False}, [1, 0, 0, 0]), ("plain", {"branch": True}, [1, 1, 1, 0])]:
        scores = create_metrics(hits) | {"minp": 0.1, "rank1": 0.5, "same_flank": create_metrics(hits[::-1])}
        write_record(
            Path(directory, "metrics.json"),
            {"recipe": recipe, "protocol": "disjoint", "datasets": {"adafreq_panda": {"adapted": scores}}},
        )
    invoke_command("results", ".")
    summary = pd.read_csv("ablation.csv")
    assert summary["run"].tolist() == ["plain", "full"] and summary["published mAP"].isna().all()
    differences = read_table("ablation-comparisons.csv", "mAP, same flank")
    assert differences[["method", "difference", "from", "to"]].to_numpy().tolist() == [["full", 25, 25, 25]]
