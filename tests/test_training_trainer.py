"""The trainer gives the same weights however a run is interrupted, parallelised or loaded."""

import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from wildnb.training.trainer import OptimizerConfig, TrainingHistory, train_model
from wildnb.utils.errors import UserError

CONFIG = OptimizerConfig(steps=30, learning_rate=0.3, weight_decay=0, warmup_fraction=0.1)


class LineTask:
    def __init__(self, failing_step=None, slope=3):
        torch.manual_seed(0)
        self.model = nn.Linear(1, 1)
        self.failing_step = failing_step
        self.slope = slope

    def sample_batch(self, step, rng):
        if step == self.failing_step:
            raise InterruptedError
        return torch.tensor(rng.normal(size=(8, 1)), dtype=torch.float32), rng

    def compute_losses(self, batch):
        inputs, rng = batch
        inputs = inputs + rng.random()  # the generator continues where the worker left it
        return [lambda x=x: (self.model(x) - self.slope * x).square().mean() for x in inputs.chunk(2)]


def fit_line(state_path, config=CONFIG, failing_step=None, **options):
    task = LineTask(failing_step)
    history = train_model(task, config, state_path=state_path, **options)
    return task.model.weight.item(), history.losses


@pytest.mark.parametrize("momentum", [None, 0.9])
def test_a_resumed_run_repeats_an_uninterrupted_one(tmp_path, momentum):
    config = replace(CONFIG, momentum=momentum)
    with pytest.raises(InterruptedError):
        fit_line(tmp_path / "resumed", config, failing_step=12, save_interval_seconds=0)
    slope, losses = fit_line(tmp_path / "resumed", config, failing_step=0)
    assert (slope, losses) == fit_line(tmp_path / "uninterrupted", config)
    assert abs(slope - 3) < 0.5


def test_workers_and_parallel_micro_batches_change_nothing(tmp_path):
    expected = fit_line(tmp_path / "serial")
    assert fit_line(tmp_path / "workers", worker_count=2) == expected
    assert fit_line(tmp_path / "threads", replace(CONFIG, parallel_micro_batches=2)) == expected
    assert fit_line(tmp_path / "seed", replace(CONFIG, seed=1)) != expected
    assert fit_line(tmp_path / "sgd", replace(CONFIG, momentum=0.9)) != expected


def test_loss_scaling_changes_no_result(tmp_path, monkeypatch):
    expected_slope, expected_losses = fit_line(tmp_path / "unscaled")
    monkeypatch.setattr("wildnb.training.trainer.trains_in_float16", lambda device: True)
    slope, losses = fit_line(tmp_path / "scaled")
    assert [slope, *losses] == pytest.approx([expected_slope, *expected_losses], rel=1e-4)


def test_divergence_is_a_user_error(tmp_path):
    with pytest.raises(UserError, match=r"diverged.*learning_rate=0\.3.*--learning-rate"):
        train_model(LineTask(slope=math.inf), CONFIG, state_path=tmp_path / "state")


def test_the_history_keeps_its_stored_keys():
    record = {"losses": [1.0], "seconds": 2.0, "min_step_seconds": 0.5}
    assert TrainingHistory.from_record(record).to_record() == record
