"""Fine-tuning from a checkpoint, with a user's loss, and with unusual settings."""

from dataclasses import replace

import numpy as np
import pytest

from wildnb.data.dataset import ReidDataset
from wildnb.models.base import create_model
from wildnb.retrieval.feature_store import FeatureStore
from wildnb.retrieval.mask_store import MaskStore
from wildnb.training.config import get_finetune_preset
from wildnb.training.finetuning import finetune_model
from wildnb.training.mining import MinedAnchor
from wildnb.training.pair_index import find_training_rows, read_training_hashes, recover_training_hashes
from wildnb.utils.errors import UserError
from wildnb.utils.storage import load_arrays, read_checkpoint_record, save_arrays

# Individual 0 has the training images 0 to 3, individual 1 has 6 to 9, and individual 2 has 12 to 15.
ANCHORS = [MinedAnchor(0, (1,), (6,)), MinedAnchor(6, (7,), (0,))]
TRAIN_INDICES = np.array([0, 1, 6, 7])


@pytest.fixture
def dataset(synthetic_dataset_directory, workspace):
    return ReidDataset.from_path(synthetic_dataset_directory, workspace=workspace)


@pytest.fixture
def create_finetuner(dataset, workspace):
    def create(backend):
        features = FeatureStore(create_model(backend), MaskStore(workspace), workspace).bind(dataset)
        config = replace(get_finetune_preset("default", features.model.spec), batch_size=2, steps=1)

        def finetune(train_indices=TRAIN_INDICES, **changes):
            return finetune_model(features, ANCHORS, train_indices, replace(config, **changes), workspace)

        return finetune

    return create


def find_changed_modules(checkpoint_path0, checkpoint_path1):
    tensors0, tensors1 = (load_arrays(path)[0] for path in (checkpoint_path0, checkpoint_path1))
    assert tensors0.keys() <= tensors1.keys()
    return {name.partition(".")[0] for name in tensors1 if not np.array_equal(tensors0.get(name), tensors1[name])}


def test_a_patch_checkpoint_continues_with_its_fine_encoder(create_finetuner, dataset, workspace):
    finetune = create_finetuner("patch")
    initial_path = finetune(steps=2, batch_size=1)
    path = finetune(np.array([12, 13]), batch_size=1, initial_checkpoint=initial_path)
    assert find_changed_modules(initial_path, path) == {"close"}
    assert read_training_hashes(path, workspace) == set(dataset.image_hashes[[*TRAIN_INDICES, 12, 13]])
    assert read_checkpoint_record(path)["initial_checkpoint"] == str(initial_path)
    assert create_model("patch", checkpoint_path=path).supports_alignment


def test_unknown_training_images_stay_unknown(create_finetuner, dataset, workspace, tmp_path):
    finetune = create_finetuner("patch")
    arrays, record = load_arrays(recorded_path := finetune(trainable_part="matcher"))
    del record["seen"]
    initial_path = save_arrays(tmp_path / "unrecorded.safetensors", arrays, **record)
    path = finetune(trainable_part="matcher", initial_checkpoint=initial_path)
    assert path != recorded_path and recover_training_hashes(path, dataset, workspace) is None
    as_queries = dataset.with_metadata(dataset.metadata.assign(split="test"))
    assert np.flatnonzero(find_training_rows([path], as_queries, workspace)).tolist() == list(
        dataset.get_indices("train")
    )


@pytest.mark.usefixtures("real_weights")
def test_a_keypoint_checkpoint_keeps_the_part_that_does_not_train(create_finetuner):
    finetune = create_finetuner("xfeat")
    initial_path = finetune(trainable_part="descriptor", batch_size=1)
    path = finetune(batch_size=100, initial_checkpoint=initial_path, loss=lambda positive, negative: 0 * positive + 2)
    assert find_changed_modules(initial_path, path) == {"matcher"}
    assert read_checkpoint_record(path)["losses"] == [2]
    assert create_model("xfeat", checkpoint_path=path).changes_features


def test_a_users_loss_is_the_objective(create_finetuner):
    finetune, shapes = create_finetuner("patch"), []

    def compute_loss(positive_scores, negative_scores):
        shapes.append((positive_scores.shape, negative_scores.shape))
        return 0 * (negative_scores - positive_scores) + 2

    path = finetune(trainable_part="matcher", batch_size=3, loss=compute_loss)
    record = read_checkpoint_record(path)
    assert record["losses"] == [2] and record["loss_function"].endswith(".compute_loss")
    assert sorted(shapes) == [((1,), (2,))] * 4 + [((1,), (4,))] * 2
    with pytest.raises(UserError, match="differentiable"):  # other code, so the stored model is not reused
        finetune(trainable_part="matcher", batch_size=3, loss=lambda positive, negative: positive.item())


def test_impossible_settings_are_refused(create_finetuner):
    finetune = create_finetuner("patch")
    with pytest.raises(UserError, match="--batch-size=1000 must be from 1 to 256"):
        finetune(batch_size=1000)
    with pytest.raises(UserError, match="--batch-size=1 must be from 2"):
        finetune(batch_size=1, loss=lambda positive, negative: negative - positive)
    with pytest.raises(UserError, match="--learning-rate=50 must be at most 1"):
        finetune(learning_rate=50)
