"""The texture matcher, its place in the cascade, and the warps that it gives to training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image

from wildnb.data.dataset import ReidDataset
from wildnb.data.demo import draw_animal
from wildnb.data.images import MaskedImage
from wildnb.models.base import create_model
from wildnb.retrieval.cascade import CASCADE_CONFIG, Fusion, build_cascade
from wildnb.retrieval.feature_store import DatasetFeatures, FeatureStore
from wildnb.retrieval.mask_store import MaskStore
from wildnb.training.config import get_finetune_preset
from wildnb.training.mining import MinedAnchor
from wildnb.training.patch_task import PatchTask
from wildnb.training.trainer import OptimizerConfig, create_step_rng


@pytest.fixture
def dataset(synthetic_dataset_directory, workspace):
    return ReidDataset.from_path(synthetic_dataset_directory, workspace=workspace)


@pytest.fixture
def create_store(workspace):
    mask_store = MaskStore(workspace)
    return lambda name: FeatureStore(create_model(name), mask_store, workspace)


def test_degenerate_images_get_finite_scores_and_blank_ones_get_zero():
    model, (image, mask) = create_model("texture"), draw_animal(0, 0)
    blank = [MaskedImage(Image.new("RGB", (300, 200), "gray")), MaskedImage(image, Image.new("L", (4, 4)))]
    extreme = [MaskedImage(image.resize(size)) for size in [(2, 2), (900, 3), (3, 900)]]
    features = model.extract_features([MaskedImage(image, mask), *blank, *extreme])
    pairs = torch.cartesian_prod(torch.arange(6), torch.arange(6))
    for scorer in model.scorers:
        scores = model.get_pair_scorer(scorer)(features, features, pairs).view(6, 6)
        assert ((scores >= 0) & (scores <= 1)).all() and scores[0].argmax() == 0
        assert not scores[1:3].any() and not scores[:, 1:3].any()


def test_a_changed_fusion_scores_only_the_new_candidates(dataset, create_store, tmp_path, monkeypatch):
    monkeypatch.setattr("wildnb.retrieval.cascade.CASCADE_CONFIG", replace(CASCADE_CONFIG, verification_size=3))
    cascade = build_cascade(create_store("patch"), texture_store=create_store("texture"))
    queries, gallery = dataset.select([0, 6]), dataset.select([1, 2, 7, 8, 12, 13, 18, 19])
    changed = replace(cascade, stages=tuple(replace(s, fusion=s.fusion and Fusion(0.001)) for s in cascade.stages))
    expected = changed.search(queries, changed.index_gallery(gallery))
    first = cascade.search(queries, cascade.index_gallery(gallery, tmp_path / "scores"))

    pair_counts, score_pairs = [], DatasetFeatures.score_pairs

    def count_pairs(self, indices0, *arguments, **options):
        pair_counts.append(len(indices0))
        return score_pairs(self, indices0, *arguments, **options)

    monkeypatch.setattr(DatasetFeatures, "score_pairs", count_pairs)
    for _ in range(2):
        result = changed.search(queries, changed.index_gallery(gallery, tmp_path / "scores"))
        assert np.allclose(result.scores, expected.scores, atol=1e-4)
    assert sum(pair_counts) == (np.isnan(first.stage_scores) & ~np.isnan(expected.stage_scores)).sum() > 0


def test_verified_warps_follow_the_mirroring_of_a_batch(dataset, create_store, tmp_path):
    features, indices = create_store("patch").bind(dataset), np.array([0, 1, 6, 7])
    features.extract_missing(indices)
    matcher = create_model("patch")
    matcher.set_trainable_layers("both")
    matcher.add_fine_encoder((144, 96))
    config = replace(get_finetune_preset("default", matcher.spec), batch_size=3)
    task = PatchTask(matcher, features, [MinedAnchor(0, (1,), (6,)), MinedAnchor(6, (7,), (0,))], indices, config)
    task.prepare_crops(OptimizerConfig(8, 1e-3, 0), tmp_path)
    for step in range(8):
        batch = task.sample_batch(step, create_step_rng(0, step))
        anchors, positives = batch.crops[..., :3].float().mean(3).chunk(2)
        grids = F.interpolate(batch.warps, anchors.shape[1:], mode="bilinear").permute(0, 2, 3, 1)
        warped = F.grid_sample(positives[:, None], grids.nan_to_num(), align_corners=False)[:, 0]
        for anchor, positive, is_known in zip(anchors, warped, (grids.abs() < 1).all(3), strict=True):
            assert is_known.float().mean() > 0.1 and np.corrcoef(anchor[is_known], positive[is_known])[0, 1] > 0.5
