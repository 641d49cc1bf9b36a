"""What earlier releases stored still opens. A directory under `stored/` never changes: a new format gets a new one."""

import json
import shutil

import numpy as np
import pytest
from metadata_files import invoke_command
from support import REPOSITORY_ROOT, read_json

from wildnb.catalogue.records import ReidentifierState
from wildnb.data.dataset import ReidDataset
from wildnb.execution.submissions import Submission
from wildnb.models.base import load_model
from wildnb.models.registry import get_model_spec
from wildnb.pipeline.config import PipelineConfig
from wildnb.retrieval.calibration import Calibration
from wildnb.retrieval.feature_store import FeatureStore
from wildnb.retrieval.mask_store import MaskStore
from wildnb.training.mining import MinedAnchor
from wildnb.training.pair_index import read_index
from wildnb.utils.errors import UserError
from wildnb.utils.io import FORMAT, read_record
from wildnb.utils.settings import load_workspace
from wildnb.utils.storage import ArrayStore, load_arrays, save_arrays


@pytest.fixture(params=range(1, FORMAT + 1))
def stored_home(request, home):
    "A home directory, with the four images that it was made from. Its checkpoint holds constants, and is untrained."
    return shutil.copytree(REPOSITORY_ROOT / f"tests/stored/format-{request.param}", home)


def find_single_file(directory, pattern):
    (path,) = directory.glob(pattern)
    return path


def load_patch_model(checkpoint_path=None):
    return load_model(get_model_spec("patch", load_workspace()), checkpoint_path)


def read_stored_index(home):
    return read_index(find_single_file(home, "mining/*/*_combined.json"), ReidDataset.from_path(home / "photos"))


def test_the_feature_cache_is_found_and_equals_new_features(stored_home, workspace):
    store = FeatureStore(load_patch_model(), MaskStore(workspace), workspace)
    features = store.bind(ReidDataset.from_path(stored_home / "photos"))
    assert features.extract_missing(np.array([0])) == 0
    expected = store.model.extract_features(features.load_images([0])).descriptors
    assert features.load([0]).descriptors.allclose(expected, atol=1e-3)


def test_the_index_checkpoint_submission_and_catalogue_open(stored_home, workspace):
    assert read_stored_index(stored_home)[0] in (MinedAnchor(0, (1,), (2, 3)), MinedAnchor(0, (1,), (3, 2)))

    record = read_record(find_single_file(stored_home, "catalogues/*/*.json"))
    state = ReidentifierState.from_record(record)
    assert state.is_compatible(set(ReidDataset.from_path(stored_home / "photos").sample_hashes), workspace)
    assert Calibration.from_record(record["calibration"]).new_identity_prior == 0.1
    assert (load_patch_model(state.get_checkpoint_paths(stored_home)[-1]).head[1].weight == 0.5).all()

    jobs = Submission(find_single_file(stored_home, "submissions/*")).jobs.values()
    assert [PipelineConfig(**job.options).backend for job in jobs] == ["patch"] * 2
    assert len(json.loads(invoke_command("status", "--json"))[0]["jobs"]) == 2


@pytest.mark.parametrize(
    ("pattern", "open_file"),
    [
        ("features/*/*/*.safetensors", lambda path: ArrayStore(path.parent)),
        ("models/*/model.safetensors", load_patch_model),
        ("mining/*/*.metadata.json", lambda path: read_stored_index(path.parents[2])),
        ("submissions/*/submission.json", lambda path: Submission(path.parent).jobs),
        ("catalogues/*/*.json", read_record),
    ],
)
def test_a_newer_format_is_rejected(stored_home, pattern, open_file):
    if (path := find_single_file(stored_home, pattern)).suffix == ".json":
        path.write_text(json.dumps(read_json(path) | {"format": FORMAT + 1}))
    else:
        arrays, record = load_arrays(path)
        save_arrays(path, arrays, **record | {"format": FORMAT + 1})
    with pytest.raises(UserError, match=f"has format {FORMAT + 1}.*Upgrade wildnb"):
        open_file(path)
