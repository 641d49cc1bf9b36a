"""From a memory card to an updated catalogue."""

import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pandas as pd
import pytest
import torch
from metadata_files import invoke_command
from PIL import Image, ImageOps
from support import BIN_DIRECTORY, IDENTITIES, run_command, run_wildnb, slow, write_frame

from wildnb import Catalogue, Reidentifier, read_dataset
from wildnb.data.registry import DatasetSource
from wildnb.data.spreadsheets import read_spreadsheet, unescape_formulas
from wildnb.utils.errors import UserError

CATALOGUE_ARGUMENTS = ["--catalogue", "herd", "--columns", "identity=Name"]
IDENTIFY_ARGUMENTS = ["identify", *CATALOGUE_ARGUMENTS, "--recipe", "none", "--queries", "card"]

# Runs a command, and kills it at one of the points just before and after each rename, which is how every file appears.
KILL_SCRIPT = """
import itertools, os, pathlib, signal, sys
from wildnb.cli.main import main
kill_point, counter, rename = int(sys.argv.pop(1)), itertools.count(), pathlib.Path.replace
def count_point():
    if next(counter) >= kill_point:
        os.kill(os.getpid(), signal.SIGKILL)
pathlib.Path.replace = lambda self, target: (count_point(), rename(self, target), count_point())
main()
"""

NO_TORCH_SCRIPT = """
import sys
from wildnb.cli.main import cli
cli(["enrol", "--catalogue", "catalogue", "--decisions", "reviewed.csv"], standalone_mode=False)
for kind in ("histories", "wildbook", "sheet"):
    cli(["export", kind, "--catalogue", "catalogue", "--out", kind + ".csv"], standalone_mode=False)
assert "torch" not in sys.modules
"""


def run_until_killed(kill_point, *arguments):
    "Run a command under `KILL_SCRIPT`, and return whether it reached `kill_point`."
    command = [sys.executable, "-c", KILL_SCRIPT, str(kill_point), *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode in (0, -signal.SIGKILL), process.stderr
    return bool(process.returncode)


def read_frame(path):
    return read_spreadsheet(Path(path), {"path", "file", "imageid", "identity"}).apply(unescape_formulas)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def read_identities(path):
    return read_dataset(path).get_column("identity").tolist()


@pytest.fixture
def query_directory(tmp_path):
    "A burst of a known animal, another known one, a new one, an empty frame and a corrupt file."
    directory = tmp_path / "card"
    for name, animal, angle, time in [("a1", 2, 1, "10:00:00"), ("a2", 2, 2, "10:00:02"), ("b", 0, 1, "11:00:00")]:
        write_frame(directory / f"DCIM/{name}.JPG", animal, angle, time)
    write_frame(directory / "DCIM/c.JPG", 50, time="12:00:00")
    Image.effect_noise((300, 200), 30).save(directory / "DCIM/d.JPG")
    (directory / "DCIM/e.JPG").touch()
    return directory


def test_identify_enrol_and_export(prepared_catalogue, query_directory, tmp_path):
    query_files, original_bytes = read_files(query_directory), Path("herd/metadata.csv").read_bytes()
    assert "Calibrating" not in run_wildnb(*IDENTIFY_ARGUMENTS, "--out", "out")
    decisions, matches = read_frame("out/decisions.csv"), read_frame("out/matches.csv")
    assert list(decisions) == ["path", "encounter", "decision", "identity", "probability", "query_id"]
    assert decisions["decision"].tolist() == ["known"] * 3 + ["new", "no_animal", "unreadable"]
    assert decisions["identity"].tolist() == ["=1+1", "=1+1", "007", "", "", ""]
    assert decisions["encounter"].iloc[:4].duplicated().tolist() == [False, True, False, False]
    assert list(matches) == ["path", "rank", "identity", "score", "catalogue_path"]
    assert len(matches) == 4 * len(IDENTITIES)
    assert not any(b"waterhole" in content for content in read_files(tmp_path / "out").values())

    assert prepared_catalogue.enrol("out/decisions.csv").unreviewed_count == 1
    (backup_path,) = tmp_path.glob("herd/metadata.before-*.csv")
    output = invoke_command("enrol", *CATALOGUE_ARGUMENTS, "--decisions", "out/decisions.csv", "--accept-new")
    assert "Added 1 photo and 1 new" in output and "already" in str(prepared_catalogue.enrol("out/decisions.csv"))
    assert read_files(query_directory) == query_files and backup_path.read_bytes() == original_bytes
    metadata = read_frame("herd/metadata.csv")
    assert metadata[["File", "Name", "Notes"]].head(30).equals(read_frame(backup_path))

    invoke_command("export", "animalclef", "--results", "out", "--out", "clef.csv")
    assert read_frame("clef.csv")["identity"].tolist()[2:4] == ["007", "new_individual"]
    invoke_command("export", "histories", *CATALOGUE_ARGUMENTS, "--out", "histories.csv")
    assert read_frame("histories-excluded.csv")["reason"].str.contains("no date").sum() == 30
    with pytest.raises(UserError, match="is an input"):
        invoke_command("export", "sheet", *CATALOGUE_ARGUMENTS, "--out", "herd/metadata.csv")

    shutil.rmtree(query_directory)
    decision = prepared_catalogue.identify(write_frame(tmp_path / "later.jpg", 50, 2)).decisions.iloc[0]
    assert (decision["decision"], decision["identity"]) == ("known", metadata["Name"].iloc[-1])


def test_a_second_identify_builds_no_model_and_sees_corrections(prepared_catalogue, tmp_path):
    prepared_catalogue.identify(write_frame(tmp_path / "first.jpg", 9))
    read_frame("herd/metadata.csv").replace("Rex", "Max").to_csv("herd/metadata.csv", index=False)
    queries = pd.DataFrame({"File": [write_frame(tmp_path / "second.jpg", 9, 2)]})
    with patch.object(torch.nn.Module, "__init__", side_effect=AssertionError("a model was built")):
        assert prepared_catalogue.identify(queries).decisions["identity"].tolist() == ["Max"]


def test_doubtful_photos_are_never_called_new(prepared_catalogue, tmp_path):
    write_frame(tmp_path / "card/other side.jpg", 51, change=ImageOps.mirror)
    write_frame(tmp_path / "card/first.jpg", 3, time="09:00:00")
    write_frame(tmp_path / "card/second.jpg", 4, time="09:00:01")
    write_frame(tmp_path / "card/outlier.jpg", 60, change=lambda image: image.resize((24, 18)).resize(image.size, 0))
    frame = prepared_catalogue.identify(tmp_path / "card").to_frame().set_index("path")
    assert set(frame["decision"]) <= {"unsure", "no_animal"} and "other side" in frame["reason"]["other side.jpg"]
    assert (
        "different animals" in frame["reason"]["first.jpg"] and frame["photo_identity"]["second.jpg"] == IDENTITIES[4]
    )


def test_two_animals_in_a_photo_and_two_species(prepared_catalogue, tmp_path):
    image = Image.new("RGB", (768, 288))
    for index, animal in enumerate((5, 9)):
        image.paste(Image.open(write_frame(tmp_path / "one.jpg", animal)), (384 * index, 0))
    image.save("both.jpg", quality=95)
    boxes = [{"category": "1", "conf": 0.9, "bbox": [x, 0, 0.5, 1]} for x in (0, 0.5)]
    images = [{"file": "both.jpg", "detections": boxes}, {"file": "one.jpg", "detections": []}]
    Path("detections.json").write_text(json.dumps({"images": images}))
    decisions = prepared_catalogue.identify("detections.json", "out").decisions
    assert decisions["identity"].tolist() == ["Léa", "Rex", ""] and decisions["decision"][2] == "no_animal"
    assert prepared_catalogue.enrol("out/decisions.csv").photos == 2
    assert prepared_catalogue.to_frame()["box"].tolist()[-2:] == ["0% 0% 50% 100%", "50% 0% 50% 100%"]

    metadata = read_frame("herd/metadata.csv").head(30)
    metadata.assign(species=["lynx"] * 27 + ["seal"] * 3).to_csv("herd/metadata.csv", index=False)
    Path("queries.csv").write_text("path,species\none.jpg,Lynx\n")
    assert prepared_catalogue.identify("queries.csv").decisions["identity"][0] != "Rex"


@slow
def test_a_small_catalogue_gives_no_probability_and_any_angle_can_be_matched(home, tmp_path):
    for animal in range(3):
        write_frame(tmp_path / f"small/cat {animal}/photo.jpg", animal)
        path = tmp_path / f"above/{animal}.jpg"
        write_frame(path, animal, change=lambda image, degrees=90 + 60 * animal: image.rotate(degrees, expand=True))
    catalogue = Catalogue(tmp_path / "small", recipe="none", rotation="any")
    predictions = catalogue.identify(tmp_path / "above", "out")
    assert predictions.matches.query("rank == 1")["identity"].tolist() == ["cat 0", "cat 1", "cat 2"]
    assert set(predictions.decisions["decision"]) == {"known"} and predictions.decisions["probability"].isna().all()
    assert catalogue.identify(write_frame(tmp_path / "stranger.jpg", 50)).decisions["decision"].tolist() == ["unsure"]

    Path("reviewed.csv").write_text("path,decision,identity\nabove/0.jpg,known,cat 0\nabove/1.jpg,new,../../y\n")
    catalogue.enrol("reviewed.csv")
    assert catalogue.to_frame()["identity"].tolist() == ["../../y", "cat 0", "cat 0", "cat 1", "cat 2"]

    arguments = ["identify", "--catalogue", "./small", "--queries", "above/2.jpg"]
    invoke_command(
        *arguments, "--steps", 2, "--batch-size", 2, "--rotation", "any", "--out", "adapted", "--save-model", "model"
    )
    expected = read_frame("adapted/matches.csv")
    assert len(list(home.glob("models/*/model.safetensors"))) == 1 and len(expected) == 4
    assert Reidentifier.load("model").gallery.identity_count == 4
    invoke_command(*arguments, "--checkpoint", "model", "--out", "received")
    assert read_frame("received/matches.csv").equals(expected)


def test_unusable_queries_are_reported_before_training(home, tmp_path):
    for animal in range(2):
        write_frame(tmp_path / f"catalogue/{animal}/photo.jpg", animal)
    Path("card").mkdir()
    with pytest.raises(UserError, match="has no photos"):
        Catalogue("./catalogue").identify("./card")
    assert not (home / "features").exists()


@slow
def test_identify_killed_repeatedly_gives_the_same_outputs(prepared_catalogue, query_directory, home, tmp_path):
    shutil.copytree(home, tmp_path / "reference home")
    run_wildnb(*IDENTIFY_ARGUMENTS, "--out", "expected", WILDNB_HOME=tmp_path / "reference home")
    catalogue_files = read_files(tmp_path / "herd")
    assert all(run_until_killed(kill_point, *IDENTIFY_ARGUMENTS, "--out", "out") for kill_point in (3, 4, 7, 16))
    run_wildnb(*IDENTIFY_ARGUMENTS, "--out", "out")
    assert read_files(tmp_path / "out") == read_files(tmp_path / "expected")
    assert read_files(tmp_path / "herd") == catalogue_files


@pytest.mark.parametrize("kind", ["spreadsheet", "directory"])
@slow
def test_enrol_killed_at_every_point_loses_nothing(kind, tmp_path):
    write_frame(tmp_path / "original/Rex/a.jpg", 0)
    if kind == "spreadsheet":
        Path("original/metadata.csv").write_text("path,identity,notes\nRex/a.jpg,Rex,limps\n")
    write_frame(tmp_path / "b.jpg", 1)
    Path("reviewed.csv").write_text("path,decision,identity\nb.jpg,new,Spot\n")
    for kill_point in range(99):
        directory = Path(shutil.copytree("original", tmp_path / f"catalogue {kill_point}"))
        is_killed = run_until_killed(kill_point, "enrol", "--catalogue", str(directory), "--decisions", "reviewed.csv")
        assert read_identities(directory) in (["Rex"], ["Rex", "Spot"])
        Catalogue(directory).enrol("reviewed.csv")
        assert read_identities(directory) == ["Rex", "Spot"]
        assert bool(list(directory.glob("metadata.*"))) == (kind == "spreadsheet")
        if not is_killed:
            break
    assert 6 <= kill_point < 98


def test_concurrent_enrolments(tmp_path):
    write_frame(tmp_path / "catalogue/Rex/a.jpg", 0)
    for animal in range(1, 4):
        write_frame(tmp_path / f"{animal}.jpg", animal)
        Path(f"{animal}.csv").write_text(f"path,decision,identity\n{animal}.jpg,new,cub {animal}\n")
    command = [BIN_DIRECTORY / "wildnb", "enrol", "--catalogue", "catalogue", "--decisions"]
    processes = [subprocess.Popen([*command, f"{animal}.csv"]) for animal in (1, 2, 3, 1, 2)]
    assert not any(process.wait() for process in processes)
    assert sorted(read_identities("./catalogue")) == ["Rex", "cub 1", "cub 2", "cub 3"]


def test_enrol_reads_the_catalogue_once_and_neither_it_nor_export_imports_torch(tmp_path):
    write_frame(tmp_path / "catalogue/Rex/a.jpg", 0, time="09:00:00")
    write_frame(tmp_path / "b.jpg", 1, time="10:00:00")
    Path("reviewed.csv").write_text("path,decision,identity\nb.jpg,new,Spot\n")
    assert "Added 1 photo" in run_command(sys.executable, "-c", NO_TORCH_SCRIPT)
    with patch.object(DatasetSource, "read_metadata", autospec=True, side_effect=DatasetSource.read_metadata) as spy:
        Catalogue("./catalogue").enrol("reviewed.csv")
    assert spy.call_count == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no full device")
def test_a_full_disk_leaves_the_spreadsheet_unchanged(tmp_path, monkeypatch):
    write_frame(tmp_path / "catalogue/a.jpg", 0)
    write_frame(tmp_path / "catalogue/b.jpg", 1)
    (metadata_path := tmp_path / "catalogue/metadata.csv").write_text(text := "path,identity\na.jpg,Rex\n")
    Path("reviewed.csv").write_text("path,decision,identity\ncatalogue/b.jpg,new,Spot\n")
    original_open = Path.open

    def open_on_full_disk(path, mode="r", *arguments, **options):
        is_full = mode == "wb" and path.name == "commit"
        return original_open(Path("/dev/full") if is_full else path, mode, *arguments, **options)

    with monkeypatch.context() as context, pytest.raises(OSError, match="No space"):
        context.setattr(Path, "open", open_on_full_disk)
        Catalogue(metadata_path).enrol("reviewed.csv")
    assert metadata_path.read_text() == text and Catalogue(metadata_path).enrol("reviewed.csv").photos == 1
