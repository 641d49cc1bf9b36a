"""`wildnb check` on metadata as people save it."""

import json
import shutil

import pandas as pd
import pytest
from metadata_files import invoke_command
from PIL import Image
from support import get_error_message, run_wildnb

PATHS = [f"photos/animal-{individual:02d}-{encounter}.jpg" for individual in range(4) for encounter in range(6)]


def get_counts(path):
    report = json.loads(invoke_command("check", "--dataset", path, "--json"))
    return tuple(report[name] for name in ("photos", "individuals", "unlabelled", "unreadable"))


@pytest.mark.parametrize(
    ("identities", "expected"),
    [
        (["007", "7", "NA", "None", "1.10", "1e3", "", "unknown"], (8, 6, 2, 0)),
        (["../x", "a/b", "=1+1", "<b>", "$(x)"], (5, 5, 0, 0)),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_identities_stay_text(dataset_directory, identities, expected, suffix):
    frame = pd.DataFrame({"Path": PATHS[: len(identities)], "Identity": identities})
    path = dataset_directory / f"names.{suffix}"
    if suffix == "csv":
        frame.to_csv(path, index=False)
    else:  # a cell that starts with = is typed with an apostrophe, or it would be a formula
        frame.replace("=1+1", "'=1+1").to_excel(path, index=False)
    assert get_counts(path) == expected


def test_a_csv_file_saved_on_windows(dataset_directory):
    rows = [f" {path.replace('/', chr(92)).upper()} ; Léa {index % 2} " for index, path in enumerate(PATHS[:4])]
    text = "\r\n".join(["\ufeffSurvey;", ";", "PATH ; Identity", *rows, ";"])
    (dataset_directory / "saved.csv").write_bytes(text.encode())
    assert get_counts(dataset_directory / "saved.csv") == (4, 2, 0, 0)


def test_unreadable_files_are_listed_and_the_rest_is_read(dataset_directory):
    missing_path, empty_path, truncated_path = (dataset_directory / path for path in PATHS[:3])
    missing_path.unlink()
    empty_path.write_bytes(b"")
    truncated_path.write_bytes(truncated_path.read_bytes()[:4000])
    assert get_counts(dataset_directory) == (21, 4, 0, 3)
    output = invoke_command("check", "--dataset", dataset_directory)
    assert all(text in output for text in [*PATHS[:3], "missing", "empty", "truncated"])


def test_a_subdirectory_per_individual(dataset_directory, tmp_path):
    for index, path in enumerate(PATHS[:6]):
        (directory := tmp_path / "cats" / f"cat {index % 2}" / "left").mkdir(parents=True, exist_ok=True)
        shutil.copy(dataset_directory / path, directory)
        (directory / ".DS_Store").touch()
    assert get_counts(tmp_path / "cats") == (6, 2, 0, 0)


def test_camera_trap_formats(dataset_directory):
    boxes = [{"category": "1", "conf": 0.9, "bbox": [x, 0, 0.5, 1]} for x in (0, 0.5)]
    images = [{"file": PATHS[0], "detections": boxes}, {"file": PATHS[1], "failure": "Failure inference"}]
    (dataset_directory / "detections.json").write_text(json.dumps({"images": images}))
    assert get_counts(dataset_directory / "detections.json") == (2, 0, 2, 1)

    (package := dataset_directory / "package").mkdir()
    paths = [f"../{PATHS[0]}", f"../{PATHS[6]}", "https://example.org/c.jpg"]
    pd.DataFrame({"mediaID": list("abc"), "filePath": paths}).to_csv(package / "media.csv", index=False)
    (package / "observations.csv").write_text("mediaID,observationType,individualID\na,animal,007\nb,animal,7\n")
    assert get_counts(package) == get_counts(package / "media.csv") == (2, 2, 0, 1)


def test_an_image_over_the_pixel_limit_is_rejected_by_its_header(dataset_directory):
    Image.new("1", (14_000, 13_000)).save(dataset_directory / PATHS[0], "PNG")
    assert "more than 170 megapixels" in run_wildnb("check", "--dataset", dataset_directory)


def test_errors_name_their_remedy(dataset_directory):
    (dataset_directory / "cats.csv").write_text(f"path,cat\n{PATHS[0]},Tom\n")
    assert "--columns identity=ITS_NAME" in get_error_message("check", "--dataset", dataset_directory / "cats.csv")
    assert "no dataset at" in get_error_message("check", "--dataset", "missing/metadata.csv")
    assert "--dataset" in get_error_message("check", "--datset", dataset_directory)
