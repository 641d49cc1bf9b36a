"""The cascade, its rankings and its stored records, with scores from a table."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from wildnb.data.dataset import build_unverified_dataset
from wildnb.data.registry import DatasetSource
from wildnb.data.schema import create_metadata
from wildnb.retrieval.calibration import Calibration, estimate_new_identity_prior
from wildnb.retrieval.cascade import Cascade, CascadeStage, Fusion, _widen_shortlist
from wildnb.retrieval.evaluation import RankingJob, evaluate_score_matrix, fit_cascade_fusion, measure_cascade
from wildnb.utils.errors import UserError


def create_dataset(identities, first_path=0, **columns):
    """Create a dataset whose paths are consecutive numbers, and open no file."""
    paths = [str(first_path + index) for index in range(len(identities))]
    metadata = pd.DataFrame({"path": paths, "identity": list(identities), "split": "train", **columns})
    return build_unverified_dataset(DatasetSource("example", Path()), create_metadata(metadata))


class ConstantMaskStore:
    """A mask store in which every image has the same view, and an embedding that depends on its path."""

    def load_global_descriptors(self, dataset, kind=None, dtype=None):
        if kind == "embedding":
            return np.random.default_rng(0).normal(size=(100, 8))[dataset.get_column("path").astype(int)]
        return np.ones((len(dataset), 2, 1))


class TableStore:
    """A feature store that looks scores up by the paths of a pair, and counts the pairs."""

    def __init__(self, scores):
        self.scores, self.pair_count = np.atleast_2d(scores), 0
        self.fingerprint, self.mask_store = str(self.scores.tolist()), ConstantMaskStore()
        self.model = SimpleNamespace(device="cpu", spec=SimpleNamespace(name="table", get_block_size=lambda _: 100))

    def bind(self, dataset):
        paths = dataset.get_column("path").astype(int)

        def score_pairs(indices0, indices1, other, scorer, guide):
            self.pair_count += len(indices0)
            return self.scores[paths[indices0], other.paths[indices1]]

        return SimpleNamespace(paths=paths, extract_missing=lambda: 0, score_pairs=score_pairs)


@pytest.fixture
def split():
    """The query shows the left flank of A. The gallery starts with its own encounter, and then a right flank."""
    dataset = create_dataset("AACBAC", encounter=list("xx1234"), flank=["left", "left", "right", *["left"] * 3])
    return dataset.select([0]), dataset.select(slice(1, 6))


def create_cascade(fusion=None, matcher_scores=(1, 1, 1, 0.2, 0.4, 1), use_flanks=True):
    """The shortlist prefers B, and the matcher, which sees two images, prefers A."""
    shortlist = CascadeStage(TableStore([1, 1, 0.9, 0.8, 0.7, 0.6]))
    return Cascade((shortlist, CascadeStage(TableStore(matcher_scores), top_k=2, fusion=fusion)), use_flanks)


def search(cascade, queries, gallery):
    return cascade.search(queries, cascade.index_gallery(gallery))


def test_status_is_in_masks_and_only_sort_keys_encode_it(split):
    result = search(create_cascade(), *split)
    assert np.allclose(result.scores, [[np.nan, 0.9, 0.2, 0.4, 0.6]], equal_nan=True)
    assert result.is_compared.tolist() == [[False, False, True, True, False]]
    assert result.is_excluded.nonzero()[1].tolist() == [0] and result.is_opposite.nonzero()[1].tolist() == [1]
    assert np.allclose(result.compute_sort_keys(), [[-np.inf, 0.9 - 4, 0.2, 0.4, 0.6 - 2]])
    assert search(create_cascade(use_flanks=False), *split).is_compared.nonzero()[1].tolist() == [1, 2]


@pytest.mark.parametrize(
    "scorers, top_k, expected",
    [
        (("anchors", "score"), 500, [("anchors", 3000), ("score", 200)]),
        (("score",), 1000, [("score", 3000)]),
        (("anchors", "score"), 5000, [("score", 5000)]),
        (("anchors", "score"), 10, [("score", 10)]),
    ],
)
def test_a_large_gallery_widens_the_shortlist_unless_it_was_reduced(scorers, top_k, expected):
    store = SimpleNamespace(model=SimpleNamespace(scorers=scorers))
    stages = CascadeStage(store, "vector"), CascadeStage(store, "score", top_k)
    assert [(stage.scorer, stage.top_k) for stage in _widen_shortlist(*stages, 100_000)] == expected
    assert _widen_shortlist(*stages, 16_000) == [stages[1]]


def test_a_fused_stage_drops_no_image(split):
    result = search(create_cascade(Fusion(0.5)), *split)
    assert np.allclose(result.compute_sort_keys(), [[-np.inf, 0.9 - 4, 0.5, 0.55, 0.3]])


def test_without_the_flank_rule_the_embedding_stage_ignores_flanks(split):
    def compute_scores(queries, gallery, use_flanks):
        return search(Cascade((CascadeStage(TableStore([0]), "embedding"),), use_flanks), queries, gallery).scores

    unflanked = create_dataset("AACBAC", encounter=list("xx1234"))
    expected = compute_scores(unflanked.select([0]), unflanked.select(slice(1, 6)), use_flanks=True)
    assert np.allclose(compute_scores(*split, use_flanks=False), expected, equal_nan=True)
    assert not np.allclose(compute_scores(*split, use_flanks=True), expected, equal_nan=True)


def test_a_ranking_summarizes_each_query(split, workspace):
    ranking = RankingJob(create_cascade(), *split, workspace).load_ranking()
    assert ranking.candidates[0, :4].tolist() == [3, 2, 4, -1] and ranking.is_hit_by_top_k.tolist() == [[False, True]]
    assert ranking.ranks == ranking.encounter_ranks == ranking.average_precisions == 1 and ranking.true_matches == 3


def test_the_previous_stage_breaks_ties(workspace):
    dataset = create_dataset("BABB")
    stages = CascadeStage(TableStore([1, 0.5, 0.7, 0.6])), CascadeStage(TableStore([0] * 4), top_k=3)
    ranking = RankingJob(Cascade(stages), dataset.select([0]), dataset.select([1, 2, 3]), workspace).load_ranking()
    assert ranking.candidates[0, :2].tolist() == [1, 0]


def test_an_encounter_multiplies_the_evidence_of_its_flanks(workspace):
    """B is second in each of two images, and first in their encounter."""
    queries = create_dataset("BB", encounter="dusk", flank=["left", "right"])
    scores = [[0, 0, 0.9, 0.8, 0.1, 0.1, 0.1], [0, 0, 0.1, 0.8, 0.9, 0.1, 0.1]]
    job = RankingJob(Cascade((CascadeStage(TableStore(scores)),)), queries, create_dataset("ABCDE", 2), workspace)
    ranking = job.load_ranking()
    assert ranking.ranks.tolist() == [2, 2] and ranking.encounter_ranks.tolist() == [1, 1]


def test_selection_fusion_and_calibration_share_the_validation_scores(workspace):
    dataset = create_dataset([f"id{index // 3}" for index in range(63)])
    rng, is_positive = np.random.default_rng(0), dataset.labels[:, None] == dataset.labels
    shortlist, matcher = (TableStore(0.1 * is_positive + rng.normal(0.3, std, (63, 63))) for std in (0.05, 0.02))
    cascade = Cascade((CascadeStage(shortlist), CascadeStage(matcher, top_k=10, fusion=Fusion())))
    gallery, validation_indices = dataset.select(slice(62)), np.arange(0, 62, 2)

    assert measure_cascade(cascade, gallery.select(validation_indices), gallery, workspace, "")["queries"] == 31
    fused = fit_cascade_fusion(cascade, gallery.select(validation_indices), gallery, workspace)
    job = RankingJob(fused, dataset.select([62]), gallery, workspace, validation_indices)
    assert job.load_ranking().ranks == 1 and job.calibration.encounter_count == 31
    assert fused.stages[-1].fusion.weight > 0.6 and matcher.pair_count == 10 * (31 + 1)


def test_stored_records_keep_their_keys():
    record = {"model": "table", "by": "alignment", "k": 20, "fusion": {"weight": 0.7, "margin": 0.02, "typical": 0.1}}
    stage = CascadeStage.from_record(record, {"table": TableStore([0])})
    assert (stage.scorer, stage.top_k, stage.fusion) == ("alignment", 20, Fusion(0.7, 0.1))
    assert stage.to_record() == record | {"fusion": {"weight": 0.7, "margin": 2.0, "typical": 0.1}}
    assert CascadeStage(stage.store).to_record() == {"model": "table", "by": "score", "k": None, "fusion": None}

    record = {"slope": 35.0, "offset": 0.0, "floor": -3.0, "new_share": 0.2, "encounters": 0}
    assert Calibration().to_record() == record
    assert Calibration.from_record(record | {"encounters": 20}) == replace(Calibration(), encounter_count=20)


def test_an_identity_that_was_not_compared_gets_no_evidence():
    assert Calibration().compute_likelihood_ratios(np.array([[np.nan, 0.1]] * 9), np.zeros(9, int))[0] == 1
    assert estimate_new_identity_prior(np.array(list("AAABBC")), np.array([0, 0, 1, 2, 2, 3])) == 0.5


@pytest.mark.parametrize("convert", [np.array, pd.DataFrame, lambda scores: torch.tensor(scores, requires_grad=True)])
def test_a_score_matrix_has_the_exclusions_and_the_flank_rule(split, convert):
    metrics = evaluate_score_matrix(convert([[900.0, 800, 70, 60, -np.inf]]), *split)
    assert (metrics["top1"], metrics["map"], metrics["top5"], metrics["encounter"]["top1"]) == (0, 0.5, 1, 0)


def test_a_score_matrix_matches_separate_datasets_by_name():
    queries = create_dataset(["B", "B", "Z", ""], encounter=["dusk", "dusk", "", ""])
    metrics = evaluate_score_matrix([[5, 4], [1, 6], [1, 2], [1, 2]], queries, create_dataset("AB", 4))
    assert (metrics["queries"], metrics["not_in_catalogue"], metrics["top1"]) == (3, 1, 1 / 3)
    assert (metrics["encounter"]["queries"], metrics["encounter"]["top1"]) == (2, 0.5)


@pytest.mark.parametrize(
    ("scores", "query_identities", "gallery_identities", "expected"),
    [
        ([[1], [2]], "A", "AB", r"shape \(2, 1\); expected \(1, 2\)"),
        ([[1, np.nan]], "A", "AB", r"scores\[0, 1\] is NaN"),
        (pd.DataFrame({"path": ["a.jpg"], "score": [1]}), "A", "AB", "DataFrame of numbers"),
        ([[1, 2]], [""], "AB", "No query has an identity"),
        ([[1, 2]], "A", ["A", ""], "gallery image 2 has no identity"),
    ],
)
def test_a_bad_score_matrix_is_refused(scores, query_identities, gallery_identities, expected):
    with pytest.raises(UserError, match=expected):
        evaluate_score_matrix(scores, create_dataset(query_identities), create_dataset(gallery_identities, 1))
