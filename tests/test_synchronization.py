"""No training step and no pair's score calls a function that would wait for a GPU."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from wildnb.data.demo import example_dataset
from wildnb.models.adafreq_config import ADAFREQ_PRESETS
from wildnb.models.base import create_model
from wildnb.models.lightglue import LightGlue, LightGlueConfig, compute_match_score
from wildnb.retrieval.feature_store import FeatureStore
from wildnb.retrieval.mask_store import MaskStore
from wildnb.training.adafreq_task import AdaFreqTask
from wildnb.training.config import get_finetune_preset
from wildnb.training.patch_task import PatchTask
from wildnb.training.trainer import OptimizerConfig, accumulate_gradients, create_step_rng
from wildnb.utils.settings import load_workspace

SYNCHRONIZING_NAMES = {
    *("item", "tolist", "numpy", "cpu", "__bool__", "__float__", "__int__", "__index__"),
    *("nonzero", "masked_select", "unique", "linalg_solve", "new_tensor"),
}


class SynchronizationRecorder(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        is_masking = name == "__getitem__" and getattr(args[1], "dtype", None) == torch.bool
        if name in SYNCHRONIZING_NAMES or is_masking or (name in ("tensor", "as_tensor") and "device" in kwargs):
            self.names.append(name)
        return function(*args, **kwargs)


@pytest.fixture
def recorder():
    "Use one thread, since a mode records only the thread that entered it."
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield SynchronizationRecorder()
    torch.set_num_threads(thread_count)


def list_step_synchronizations(task, recorder):
    batch = task.sample_batch(0, create_step_rng(0, 0))
    parameters = [parameter for parameter in task.model.train().parameters() if parameter.requires_grad]
    with recorder:
        loss = accumulate_gradients(task.compute_losses(batch), parameters, 1)
    assert loss > 0
    return recorder.names


def test_the_recorder_sees_a_read_and_a_blocking_copy(recorder):
    with recorder:
        values = torch.ones(2)
        float(values[values > 0].new_tensor(1))
    assert recorder.names == ["__getitem__", "new_tensor", "__float__"]


def test_a_patch_step_does_not_synchronize(recorder, tmp_path):
    workspace, model = load_workspace(), create_model("patch")
    features = FeatureStore(create_model("patch"), MaskStore(workspace), workspace).bind(example_dataset(2, 2))
    model.set_trainable_layers("both")
    model.add_fine_encoder((96, 64))
    task = PatchTask(model, features, [], np.arange(4), replace(get_finetune_preset("quick", model.spec), batch_size=2))
    task.prepare_crops(OptimizerConfig(1, 1e-3, 0), tmp_path)
    assert list_step_synchronizations(task, recorder) == []


def test_an_adafreq_step_does_not_synchronize(recorder):
    config = replace(ADAFREQ_PRESETS["laptop"], image_size=56, identities_per_batch=2, drop_path_rate=0.5)
    task = AdaFreqTask([(example_dataset(2, 2), np.arange(4))], config, load_workspace(), "cpu")
    assert list_step_synchronizations(task, recorder) == []


def test_a_batch_of_keypoint_pairs_does_not_synchronize(recorder):
    encode_images, compute_assignment = LightGlue(LightGlueConfig(16, 16, 2, 2)).fuse()
    valid_mask = torch.ones(2, 8, dtype=torch.bool)
    with recorder:
        tokens = encode_images(torch.rand(2, 8, 2), torch.rand(2, 8, 16), valid_mask)
        scores = compute_match_score(compute_assignment(tokens, tokens), valid_mask, valid_mask, 0)
    assert scores.shape == (2,) and recorder.names == []
