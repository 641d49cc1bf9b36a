"""`wildnb run` and its stages, through the command."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from metadata_files import invoke_command
from PIL import ExifTags, Image
from support import BIN_DIRECTORY, get_error_message, read_json, read_trained_weights, run_wildnb, slow, wait_until
from user_code import write_user_code

import wildnb
from wildnb.utils.errors import UserError
from wildnb.utils.storage import read_checkpoint_record

ODD_NAMES = {"animal-00": "007", "animal-01": "=1+1", "animal-02": "<img src=x onerror=alert(1)>", "animal-03": "../x"}


def corrupt_dataset(directory):
    "Give the dataset odd names, a missing image, a blank query and location tags, and return its metadata."
    metadata = pd.read_csv(directory / "metadata.csv", dtype=str).replace(ODD_NAMES)
    metadata.to_csv(directory / "metadata.csv", index=False)
    tags = Image.Exif()
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = b"the secret waterhole"
    for path in metadata["path"]:
        Image.open(directory / path).copy().save(directory / path, exif=tags, quality=90)
    (directory / metadata["path"][0]).unlink()
    Image.new("RGB", (64, 48), "grey").save(directory / metadata["path"][5])
    return metadata


@pytest.mark.usefixtures("shared_masks")
def test_a_whole_run_and_its_repeat(dataset_directory, home, tmp_path):
    metadata, output_directory = corrupt_dataset(dataset_directory), tmp_path / "out {1}"
    dataset_paths = sorted(dataset_directory.rglob("*"))
    arguments = ["run", "--dataset", dataset_directory, "--steps", 3]
    output = run_wildnb(*arguments, "--out", output_directory)
    assert metadata["path"][0] in output and sorted(dataset_directory.rglob("*")) == dataset_paths

    metrics = read_json(output_directory / "metrics.json")
    matches = pd.read_csv(output_directory / "matches.csv", dtype={"identity": str})
    assert list(matches) == ["path", "rank", "identity", "score", "catalogue_path"] and len(matches) == 8 * 4
    assert set(matches["identity"]) == set(ODD_NAMES.values()) - {"=1+1"} | {"'=1+1"}
    best_scores = matches.groupby("path")["score"].max()
    assert abs(best_scores.pop(metadata["path"][5])) < best_scores.min() / 10  # only its embedding scores a blank image
    top_matches, identities = matches[matches["rank"] == 1], metadata.set_index("path")["identity"]
    is_correct = top_matches["path"].map(identities) == top_matches["catalogue_path"].map(identities)
    assert metrics["adapted"]["top1"] == is_correct.mean()
    assert all(0 <= metrics["pretrained"][name] <= 1 for name in ("top1", "top5", "balanced_top1", "map"))
    for section in (metrics["adapted"], metrics["adapted"]["encounter"]):
        means = pd.DataFrame(section["per_query"]).drop(columns="label").mean().to_dict()
        assert means == pytest.approx({name: section[name] for name in section["intervals"].keys() - {"balanced_top1"}})
    assert {path.stem for path in output_directory.glob("notebooks/*")} >= {"cache", "mine", "finetune", "evaluate"}

    assert "already finished" in invoke_command(*arguments, "--out", "again")
    assert Path("again/report.html").read_bytes() == (output_directory / "report.html").read_bytes()
    wildnb.Catalogue(dataset_directory, steps=3).identify(dataset_directory / "photos/animal-00-5.jpg")
    assert len(list(home.glob("models/*"))) == 1  # although the queries are among the sheet's rows


@slow
@pytest.mark.usefixtures("shared_masks")
def test_a_users_backend_loss_and_miner_reach_the_notebooks(dataset_directory):
    arguments = [*write_user_code(Path("my code.py")), "--steps", 2, "--batch-size", 3, "--learning-rate", 0.001]
    invoke_command("evaluate", "--dataset", dataset_directory, *arguments, "--out", "out")
    metrics = read_json("out/metrics.json")
    record = read_checkpoint_record(Path(metrics["checkpoint"]))
    assert metrics["backend"] == "small-patch" and metrics["options"]["loss"] == f"{Path.cwd()}/my code.py:compute_loss"
    assert (record["recipe"]["batch"], record["recipe"]["rate"]) == (3, 0.001)
    assert all(loss > 90 for loss in record["losses"])
    assert {len(entry["negatives"]) for entry in read_json(record["index"])} == {1}


def test_run_refuses_a_function_that_a_kernel_cannot_import(dataset_directory):
    with pytest.raises(UserError, match=r"cannot import this loss.*wildnb\.evaluate"):
        wildnb.run(dataset_directory, "out", loss=lambda positive, negative: negative - positive)


@pytest.mark.usefixtures("shared_features")
def test_the_report_in_a_browser(dataset_directory, page, tmp_path):
    corrupt_dataset(dataset_directory)
    metrics = wildnb.evaluate(dataset_directory, tmp_path, steps=1, batch_size=2).metrics
    page.goto((tmp_path / "report.html").as_uri())
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    image_bytes = page.evaluate("[...document.images].map(image => atob(image.src.split(',')[1])).join('')")
    assert len(widths) > 10 and all(widths) and "waterhole" not in image_bytes
    assert ODD_NAMES["animal-02"] in page.inner_text("body") and "Mined pairs" in page.inner_text("body")
    assert page.inner_text("pre").startswith("wildnb run --dataset animals --steps 1 --batch-size 2 ")
    assert "a gallery of 15 photos of 4 individuals" in page.inner_text(".summary")
    assert any("could not be read" in text for text in page.locator(".summary ~ .caveat").all_inner_texts())

    wildnb.evaluate(dataset_directory, tmp_path, checkpoint=metrics["checkpoint"])
    page.reload()
    assert page.locator("thead th").all_inner_texts()[1:] == ["pretrained", "adapted", "change"]

    metrics = wildnb.evaluate(dataset_directory, tmp_path, recipe="none").metrics
    page.reload()
    assert page.locator("thead th").all_inner_texts()[1:] == ["pretrained"] and "adapted" not in page.inner_text("body")
    assert metrics["adapted"] == metrics["pretrained"] and f"wildnb {metrics['version']}" in page.inner_text("body")


@slow
@pytest.mark.usefixtures("shared_features")
def test_a_killed_run_resumes_to_the_same_model(dataset_directory, home):
    arguments = ["finetune", "--dataset", dataset_directory, "--steps", "8", "--batch-size", "4", "--out", "out"]
    with subprocess.Popen([BIN_DIRECTORY / "wildnb", *arguments], start_new_session=True) as process:
        wait_until(lambda: list(home.glob("models/*/state.safetensors")))
        os.killpg(process.pid, signal.SIGKILL)
    assert "Resuming at step" in run_wildnb(*arguments)
    resumed_weights = read_trained_weights(home)
    for name in ("models", "runs"):
        shutil.rmtree(home / name)
    assert "Resuming" not in run_wildnb(*arguments) and read_trained_weights(home) == resumed_weights


def test_invalid_options_are_refused_before_any_work(dataset_directory, home):
    assert "Did you mean 'xfeat'" in get_error_message("run", "--dataset", ".", "--backend", "xfat", "--out", "out")
    one_encounter = dataset_directory / "once.csv"
    pd.read_csv(dataset_directory / "metadata.csv").assign(encounter="May").to_csv(one_encounter, index=False)
    for arguments, message in [
        ([dataset_directory, "--steps", "-3"], "positive whole number"),
        ([dataset_directory, "--backend", "sift", "--train", "both"], "--train matcher"),
        ([dataset_directory, "--loss", "absent.py:compute_loss"], "absent.py"),
        ([one_encounter, "--backend", "xfeat"], "two encounters"),
    ]:
        with pytest.raises(UserError, match=message):
            invoke_command("run", "--dataset", *arguments, "--out", "out")
    assert not Path("out").exists() and not (home / "features").exists()


@pytest.mark.usefixtures("shared_features")
def test_one_image_of_each_identity_is_enough(dataset_directory, tmp_path):
    metadata = pd.read_csv(metadata_path := dataset_directory / "metadata.csv")
    metadata[(metadata.index % 6 == 0) | (metadata["split"] == "test")].to_csv(metadata_path, index=False)
    metrics = wildnb.evaluate(dataset_directory, tmp_path, steps=2, batch_size=2).metrics
    assert "unchecked" in metrics["why"] and "alignment" in [stage["by"] for stage in metrics["stages"]]
    assert metrics["adapted"]["queries"] == 8


def test_missing_weights_are_named(dataset_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("WILDNB_WEIGHTS", str(tmp_path / "empty"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no hub"))
    message = get_error_message("run", "--dataset", dataset_directory, "--out", "out")
    assert all(part in message for part in ["model.safetensors", "timm/resnet18.a1_in1k", str(tmp_path / "empty")])


@pytest.mark.usefixtures("shared_features")
def test_adaptation_helps_on_real_photographs(write_real_metadata):
    metadata_path = write_real_metadata(16)
    metrics = (evaluation := wildnb.evaluate(metadata_path, "out", steps=60)).metrics
    assert metrics["adapted"]["queries"] >= 25 and metrics["adapted"]["top1"] > 0.5  # of 16 individuals

    # So few steps add little to the untrained scorers of the cascade, so the patch matcher is measured alone.
    split = evaluation.results["adapted"].queries, evaluation.results["adapted"].gallery
    models = (wildnb.create_model(checkpoint_path=path) for path in (None, metrics["checkpoint"]))
    before, after = (wildnb.evaluate_scores(wildnb.compute_score_matrix(*split, model), *split) for model in models)
    assert after["map"] > before["map"]

    output = run_wildnb(
        "identify", "--catalogue", metadata_path, "--queries", metadata_path, "--steps", 60, "--out", "who"
    )
    assert "Fine-tuning" not in output and metrics["why"] in output
    evaluated, identified = (
        pd.read_csv(f"{name}/matches.csv").query("rank == 1")["identity"] for name in ("out", "who")
    )
    assert (evaluated.to_numpy() == identified.to_numpy()).mean() > 0.9
