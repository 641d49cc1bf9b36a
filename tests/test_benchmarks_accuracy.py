"""The accuracy benchmark runs every case, and resumes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support import read_json, slow

from wildnb.benchmarks.accuracy import CASES, paint_boxes, rotate_query
from wildnb.cli.bench import ACCURACY_CASES, measure_accuracy
from wildnb.data.dataset import ReidDataset
from wildnb.data.demo import make_demo
from wildnb.utils.errors import UserError
from wildnb.utils.io import write_record


def run_accuracy(*arguments):
    arguments = ["animals", "--recipe", "none", "--out", "results", *arguments]
    return CliRunner().invoke(measure_accuracy, arguments, catch_exceptions=False).stdout


@slow
def test_every_case_is_measured_once_and_tabulated(monkeypatch):
    path = make_demo(Path("animals"), 3, 3) / "metadata.csv"
    stations = ["x", "x", "x", "x", "y", "y", "z", "z", "z"]
    metadata = pd.read_csv(path).assign(split=["train", "train", "test"] * 3, station=stations)
    metadata.assign(box=["", "", "20 20 340 250"] * 2 + [""] * 3).to_csv(path, index=False)
    table = run_accuracy()

    metrics = {case: read_json(f"results/animals/{case}.json")["metrics"] for case in ACCURACY_CASES}
    assert tuple(CASES) == ACCURACY_CASES
    assert {metrics[case]["queries"] for case in ("ranking", "rotated", "untrained", "plain", "single")} == {3}
    assert metrics["untrained"]["top1"] == metrics["ranking"]["top1"] and metrics["cluster"]["photos"] == 9
    assert (metrics["open-set"]["encounters"], metrics["open-set"]["of_new_animals"]) == (3, 1)
    assert metrics["left-out"]["encounters"] == 1  # only the first individual's station has another
    assert metrics["painted-out"]["encounters"] >= 2 and metrics["painted-out"]["known"] == 0
    assert f"| top-1, % | {100 * metrics['ranking']['top1']:.1f} (" in table

    for case in ACCURACY_CASES:
        monkeypatch.setitem(CASES, case, None)
    assert run_accuracy() == table
    with pytest.raises(UserError, match="measured with another seed"):
        run_accuracy("--seed", "1")

    baseline = {"top1": 0.25, "intervals": {"top1": [0.1, 0.4]}}
    write_record(
        Path("old/animals/metrics.json"), {"adapted": baseline, "kept": "adapted", "validation": {"adapted": baseline}}
    )
    assert "| validation top-1, % | 25.0 (10 to 40) | n/a |" in run_accuracy("--baseline", "old")


def test_altered_images_differ_only_as_stated(synthetic_dataset_directory):
    dataset = ReidDataset.from_path(synthetic_dataset_directory)
    sample = dataset[0]
    expected = np.rot90(np.dstack([sample.image, sample.mask]))
    assert np.array_equal(rotate_query(dataset, 0, 90), expected)

    painted = np.asarray(paint_boxes(sample.path, ["0 0 50% 100%"]))
    assert not np.ptp(painted[:, :192], axis=(0, 1)).any()
    assert np.array_equal(painted[:, 192:], np.asarray(sample.image)[:, 192:])
