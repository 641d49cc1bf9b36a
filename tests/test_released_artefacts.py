"""What release 0.4.0 trained opens, and gives the same scores. It is too large to commit, so that release makes it."""

import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest
from support import REPOSITORY_ROOT, read_json, run_command, slow

import wildnb
from wildnb import Catalogue, evaluate
from wildnb.pipeline.adafreq import AdaFreqOptions, AdaFreqPipeline
from wildnb.utils.storage import read_checkpoint_record

RELEASE_COMMIT = "29060a3"
RELEASE_SCRIPT = """
from pathlib import Path
from wildnb.api import Catalogue, evaluate
from wildnb.jobs.adafreq_stages import evaluate_stage, train_stage
from wildnb.jobs.experiment_options import AdaFreqOptions
from wildnb.jobs.experiments import Experiment

Catalogue("real.csv", steps=2).identify("real.csv", "released/identify")
evaluate("real.csv", "released/patch", steps=2)
evaluate("real.csv", "released/xfeat", backend="xfeat", steps=2, k=2, candidates=1)
experiment = Experiment(AdaFreqOptions("real.csv", size=28, steps=1, protocol="catalogue", device="cpu"))
evaluate_stage(experiment, train_stage(experiment, Path("released/adafreq")), Path("released/adafreq"))

from wildnb.data.dataset import find_source, open_dataset
from wildnb.matching.cache import FeatureCache
from wildnb.matching.interface import load_backend
from wildnb.matching.specs import SPECS
import numpy as np, os
for name in ("patch", "xfeat"):
    (path,) = Path(os.environ["WILDNB_HOME"]).glob(f"models/{name}-*/model.safetensors")
    cache = FeatureCache(open_dataset(find_source("real.csv")), load_backend(SPECS[name], path))
    cache.fill(np.arange(3))
    np.save(f"released/{name}.npy", cache.score(np.zeros(2, int), np.array([1, 2]), aligned=name == "patch"))
"""


def assert_same_columns_and_queries(name):
    "The values differ, since other scorers now join the checkpoint's."
    expected, actual = (pd.read_csv(f"{directory}/{name}") for directory in ("released", "current"))
    assert set(expected) <= set(actual) and actual["path"].equals(expected["path"])


@slow
@pytest.mark.usefixtures("real_weights")
def test_released_models_are_reused_and_score_the_same(write_real_metadata, home, workspace, tmp_path, capsys):
    archive = ["git", "-C", REPOSITORY_ROOT, "archive", "-o", tmp_path / "old.tar", RELEASE_COMMIT, "wildnb", "assets"]
    if subprocess.run(archive, capture_output=True).returncode:
        pytest.skip("the repository has no history")
    with tarfile.open(tmp_path / "old.tar") as release:
        release.extractall(tmp_path / "release", filter="data")
    metadata_path = write_real_metadata(3)
    run_command(sys.executable, "-c", RELEASE_SCRIPT, PYTHONPATH=tmp_path / "release")
    checkpoint_paths = {path.parent.name.partition("-")[0]: path for path in home.glob("models/*/model.safetensors")}
    stored_paths = {*home.glob("mining/*/*_combined.json"), *home.glob("models/*")}
    assert "close_up" in (record := read_checkpoint_record(checkpoint_paths["patch"])) and "seen" not in record

    # Each checkpoint's own scores, from new features, whether or not validation selected it.
    shutil.rmtree(home / "features")
    dataset = wildnb.read_dataset(metadata_path)
    for name in ("patch", "xfeat"):
        model = wildnb.create_model(name, checkpoint_path=checkpoint_paths[name])
        scores = wildnb.compute_score_matrix(dataset.select([0]), dataset.select([1, 2]), model)
        assert np.allclose(scores, np.load(f"released/{name}.npy"), atol=1e-4)
    pipeline = AdaFreqPipeline(AdaFreqOptions(metadata_path, device="cpu"), workspace)
    metrics = pipeline.evaluate(tmp_path / "released/adafreq/model.safetensors", tmp_path / "current/adafreq")
    assert metrics["adapted"]["map"] == pytest.approx(read_json("released/adafreq/metrics.json")["adapted"]["map"])

    # The training images are recovered from the recorded index.
    copy_path = shutil.copy(checkpoint_paths["patch"], tmp_path / "copy.safetensors")
    assert Catalogue(metadata_path, checkpoint=copy_path).identify(metadata_path).classifier.calibration.encounter_count

    Catalogue(metadata_path, steps=2).identify(metadata_path, "current/identify")
    evaluate(metadata_path, "current/patch", steps=2)
    evaluate(metadata_path, "current/xfeat", backend="xfeat", steps=2, k=2, candidates=1)
    for name in ("identify/matches.csv", "identify/decisions.csv", "patch/matches.csv", "xfeat/matches.csv"):
        assert_same_columns_and_queries(name)
    for name, path in checkpoint_paths.items():
        assert name == "adafreq" or read_json(f"current/{name}/metrics.json")["checkpoint"] == str(path)

    # The catalogue's record also serves it once it has grown.
    pd.read_csv(metadata_path, dtype=str).assign(split="train").to_csv(metadata_path, index=False)
    shutil.rmtree(max(home.glob("catalogues/*"), key=lambda path: path.stat().st_mtime))
    Catalogue(metadata_path, steps=2).audit()
    assert "Adapting" not in capsys.readouterr().err
    assert {*home.glob("mining/*/*_combined.json"), *home.glob("models/*")} == stored_paths
