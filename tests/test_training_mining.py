"""Mining agrees with a literal reading of its rules, and a user's miner stays within them."""

import tempfile
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wildnb.data.dataset import build_unverified_dataset
from wildnb.data.registry import DatasetSource
from wildnb.data.schema import COLUMN_NAMES, create_metadata
from wildnb.training import mining
from wildnb.training.mining import MinedAnchor, MiningConfig, PairMiner, mine_pairs, sample_frames
from wildnb.training.pair_index import read_sidecar, write_index
from wildnb.utils import storage
from wildnb.utils.errors import UserError
from wildnb.utils.storage import Shard


def create_dataset(identities, **columns):
    paths = [f"{index:016x}" for index in range(len(identities))]
    metadata = create_metadata(pd.DataFrame({"path": paths, "identity": identities, "split": "train"} | columns))
    return build_unverified_dataset(DatasetSource("example", Path()), metadata)


def create_features(dataset, score_pairs, fingerprint="model"):
    """Return a stand-in for `DatasetFeatures` whose embeddings are points on a line, at their indices."""
    return SimpleNamespace(
        dataset=dataset,
        fingerprint=fingerprint,
        model=SimpleNamespace(device="cpu", spec=SimpleNamespace(get_block_size=lambda device: 1e6)),
        extract_missing=len,
        score_pairs=score_pairs,
        compute_similarities=lambda indices, gallery_indices: -abs(indices[:, None] - gallery_indices),
    )


def score_by_closeness(indices0, indices1):
    return (1 / abs(indices0 - indices1)).astype(np.float32)


def mine_with_loops(metadata, split, config, scores, shortlist_scores):
    rows = list(metadata.itertuples())

    def get_sequence_id(row):
        return (row.identity, row.encounter or row.Index)

    def list_sequences(split):
        sequences, frame_count = {}, config.frames_per_collection
        for row in rows:
            if row.split == split and row.identity:
                sequences.setdefault(get_sequence_id(row), []).append(row)
        return [
            [frames[i * (len(frames) - 1) // (frame_count - 1)] for i in range(frame_count)]
            if len(frames) > frame_count
            else frames
            for frames in sequences.values()
        ]

    def select_top(anchor, others):
        sequences = {}
        for other in sorted(others, key=lambda other: -scores[anchor.Index, other.Index]):
            sequences.setdefault(get_sequence_id(other), []).append(other.Index)
        interleaved = [index for indices in zip_longest(*sequences.values()) for index in indices if index is not None]
        return tuple(interleaved[: config.top_k_frames])

    def mine_anchor(anchor):
        others = [row for row in gallery if get_sequence_id(row) != get_sequence_id(anchor) and row.path != anchor.path]
        positives = [row for row in others if row.identity == anchor.identity]
        positives = [
            row for row in positives if config.opposite_flanks or {anchor.flank, row.flank} != {"left", "right"}
        ]
        negatives = [row for row in others if row.identity != anchor.identity]
        negatives.sort(key=lambda row: -shortlist_scores[anchor.Index, row.Index])
        negatives = sorted(negatives[: config.candidates])
        return MinedAnchor(anchor.Index, select_top(anchor, positives), select_top(anchor, negatives))

    def get_best_score(mined):
        return max((scores[mined.anchor, other] for other in mined.positives + mined.negatives), default=-1)

    gallery = sorted(row for frames in list_sequences("train") for row in frames)
    anchors = []
    for frames in list_sequences(split):
        top_anchors = sorted(map(mine_anchor, frames), key=get_best_score, reverse=True)[: config.top_m]
        anchors += [mined for mined in top_anchors if mined.positives and mined.negatives]
    return sorted(anchors, key=lambda mined: mined.anchor)


@settings(
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    seed=st.integers(0, 10**6),
    split=st.sampled_from(["train", "train", "test"]),
    config=st.builds(
        MiningConfig,
        st.integers(2, 5),
        st.integers(1, 5),
        st.integers(1, 4),
        st.none() | st.integers(1, 8),
        st.booleans(),
    ),
    shard_count=st.integers(1, 3),
)
def test_mining_follows_the_rules(workspace, tmp_path, monkeypatch, seed, split, config, shard_count):
    """The datasets have tied scores, duplicate images, unknown flanks, unlabelled images and split encounters."""
    monkeypatch.setattr(storage, "cache_pair_scores", lambda scorer, *arguments: scorer)  # copies differ in score
    monkeypatch.setattr(mining, "hash_modifications", lambda component: [])
    rng = np.random.default_rng(seed)
    row_count = rng.integers(2, 60)
    choices = {"path": np.arange(4 * row_count).astype(str), "identity": ["", *"AAABBCD"], "encounter": ["", *"xxyz"]}
    choices |= {"flank": ["", "left", "right"], "split": ["train", "train", "test"]}
    metadata = pd.DataFrame({name: rng.choice(choices.get(name, [""]), row_count) for name in COLUMN_NAMES})
    scores, shortlist_scores = (half + half.T for half in rng.integers(0, 6, (2, row_count, row_count)).astype("f4"))
    dataset = build_unverified_dataset(DatasetSource("random", Path()), metadata)
    miner = PairMiner(dataset, split, config, replace(workspace, home=Path(tempfile.mkdtemp(dir=tmp_path))))
    scored_pairs = []

    def score_pairs(indices0, indices1):
        scored_pairs.extend(map(frozenset, zip(indices0, indices1, strict=True)))
        return scores[indices0, indices1]

    shortlist_features = create_features(dataset, lambda indices0, indices1: shortlist_scores[indices0, indices1])
    shortlist_blocks = miner.find_shortlist(shortlist_features) if config.candidates else None
    for index in range(shard_count):
        blocks = miner.score_pairs(create_features(dataset, score_pairs), shortlist_blocks, Shard(index, shard_count))
    anchors = sorted(miner.merge(blocks)[0], key=lambda mined: mined.anchor)
    assert anchors == mine_with_loops(metadata, split, config, scores, shortlist_scores)
    assert len(scored_pairs) == len(set(scored_pairs))


@pytest.mark.parametrize("length", [1, 20, 21, 39, 100])
def test_frames_are_evenly_spaced(length):
    dataset = create_dataset(["A"] * length, encounter="x")
    assert sample_frames(dataset, np.arange(length), 20).tolist() == sorted({i * (length - 1) // 19 for i in range(20)})


@pytest.mark.parametrize("candidates", [3, 10])
def test_a_large_gallery_is_shortlisted_by_embedding(workspace, candidates):
    dataset, pair_counts = create_dataset(np.arange(102) // 2), []

    def score_pairs(indices0, indices1):
        pair_counts.append(len(indices0))
        return score_by_closeness(indices0, indices1)

    config = MiningConfig(candidates=candidates, max_exhaustive_images=100, neighbor_count=10)
    miner = PairMiner(dataset, "train", config, workspace)
    shortlist = miner.load_shortlist(miner.find_shortlist(create_features(dataset, score_pairs)))
    assert {48, 49, 52} <= set(shortlist[50]) and 51 not in shortlist[50] and sum(pair_counts) <= 102 * 10


def test_preferred_pairs_are_those_that_the_background_cannot_decide(workspace):
    dataset = create_dataset(list("AAAABBBB"), station=list("xxxyyyyx"))
    features = create_features(dataset, score_by_closeness)
    assert mine_pairs(features, MiningConfig(top_k_frames=2), workspace)[0] == MinedAnchor(0, (1, 2), (4, 5))
    config = MiningConfig(top_k_frames=2, preferred_count=1)
    assert mine_pairs(features, config, workspace)[0] == MinedAnchor(0, (3, 1), (7, 4))


def test_preferred_pairs_do_not_depend_on_the_blocks(workspace):
    rng = np.random.default_rng(0)
    choices = {"encounter": list("abcdef"), "station": ["", *"xyz"], "date": ["2020-01-01", "2020-01-02", "2020-01-20"]}
    dataset = create_dataset(rng.choice(list("ABC"), 40), **{name: rng.choice(choices[name], 40) for name in choices})
    miner = PairMiner(dataset, "train", MiningConfig(preferred_count=3), workspace)
    scores = rng.random((40, 40), np.float32)

    def merge_blocks(size):
        blocks = [slice(start, start + size) for start in range(0, len(miner.anchors), size)]
        results = [miner.score_block(lambda i, j: scores[i, j], block) for block in blocks]
        return miner.merge(SimpleNamespace(iterate_results=lambda: results))[0]

    assert len(anchors := merge_blocks(40)) == 40 and merge_blocks(3) == anchors


def test_only_an_anchor_with_no_other_positive_takes_frames_of_its_own_sequence(workspace):
    columns = {"encounter": list("xxyzzzw"), "flank": ["left"] * 5 + ["right"] * 2}
    features = create_features(create_dataset(list("AAABBBB"), **columns), score_by_closeness)
    anchors = mine_pairs(features, MiningConfig(same_sequence_positives=True), workspace)
    expected = {0: (2,), 1: (2,), 2: (1, 0), 3: (4,), 4: (3,), 5: (6,), 6: (5,)}
    assert {mined.anchor: mined.positives for mined in anchors} == expected


def test_settings_that_cannot_affect_a_dataset_share_its_blocks(workspace):
    configs = MiningConfig(), MiningConfig(preferred_count=3, same_sequence_positives=True)
    miners = [PairMiner(create_dataset(list("AABBC")), "train", config, workspace) for config in configs]
    assert len({miner.get_blocks("model", 1).directory for miner in miners}) == 1


def test_an_image_with_no_animal_is_in_no_pair(workspace):
    dataset = create_dataset(list("AAABB")).with_crops(coat_weights=[1, 0, 1, 1, 1])
    anchors = mine_pairs(create_features(dataset, score_by_closeness), MiningConfig(), workspace)
    assert {index for mined in anchors for index in (mined.anchor, *mined.positives, *mined.negatives)} == {0, 2, 3, 4}


def select_all(positive_scores, negative_scores):
    return slice(None), slice(None)


def test_a_miner_sees_every_allowed_pair_from_all_shards(workspace):
    dataset = create_dataset(list("AAAABBBBBBBB"), encounter=list("xxyzabcdefgh"), split=["train"] * 11 + ["test"])
    features = create_features(dataset, score_by_closeness)
    miner = PairMiner(dataset, "train", MiningConfig(miner=select_all), workspace)
    for index in range(3):
        blocks = miner.score_pairs(features, shard=Shard(index, 3))
    assert miner.merge(blocks)[0][0] == MinedAnchor(0, (2, 3), (4, 5, 6, 7, 8, 9, 10))
    assert read_sidecar(write_index(miner, blocks, {}))["miner"].endswith(":select_all")


def test_an_edited_miner_mines_again(workspace, tmp_path):
    features = create_features(dataset := create_dataset(list("AAABBB")), score_by_closeness)
    directories = set()
    for name, position, expected in [
        ("best", 0, MinedAnchor(0, (1,), (3,))),
        ("worst", -1, MinedAnchor(0, (2,), (5,))),
    ]:
        (path := tmp_path / f"{name}_miner.py").write_text(f"def mine(*scores): return {position}, [{position}]")
        config = MiningConfig(miner=f"{path}:mine")
        assert mine_pairs(features, config, workspace)[0] == expected
        directories.add(PairMiner(dataset, "train", config, workspace).get_blocks("model", 1).directory)
    assert len(directories) == 2


@pytest.mark.parametrize("selections", [None, ([0], [99]), ([0.5], [0]), [0]])
def test_an_invalid_selection_is_a_user_error(workspace, selections):
    features = create_features(create_dataset(list("AABB")), score_by_closeness)
    with pytest.raises(UserError, match="must return two NumPy indices"):
        mine_pairs(features, MiningConfig(miner=lambda *scores: selections), workspace)


def test_the_default_config_keeps_its_stored_keys():
    expected = {
        "frames_per_collection": 20,
        "top_k_frames": 5,
        "top_m": 10,
        "candidates": None,
        "opposite_flanks": False,
    }
    assert MiningConfig().to_record() == expected
    assert MiningConfig(neighbor_count=7).to_record() == expected | {"neighbor_count": 7}


def test_random_pairs_keep_the_rules_and_ignore_the_model(workspace):
    dataset = create_dataset([f"animal-{index // 10}" for index in range(60)])
    mined = mine_pairs(create_features(dataset, score_by_closeness), MiningConfig(), workspace)
    config, features = MiningConfig(miner="random", candidates=2), create_features(dataset, score_pairs=None)
    drawn = mine_pairs(features, config, workspace)
    assert [item.anchor for item in drawn] == [item.anchor for item in mined]
    for item in drawn:
        assert len(set(item.positives) - {item.anchor}) == len(set(item.negatives)) == 5
        assert {index // 10 for index in item.positives} == {item.anchor // 10}
        assert item.anchor // 10 not in {index // 10 for index in item.negatives}
    distances = [np.mean([abs(np.array(item.negatives) - item.anchor) for item in items]) for items in (mined, drawn)]
    assert distances[0] < 8 and distances[1] > 20  # all negatives are 23.3 apart on average

    miner = PairMiner(dataset, "train", config, workspace)
    for shard_index in range(2):
        features.model.spec.get_block_size, features.fingerprint = lambda device: 7, "other"
        blocks = miner.score_pairs(features, shard=Shard(shard_index, 2))
    assert miner.merge(blocks)[0] == drawn


@pytest.mark.parametrize("block_size", [1, 1e6])
def test_descriptors_select_the_negatives_that_the_shortlist_ranks_low(block_size, workspace):
    "Images `i` and `i + 6` share their keypoints, and have different labels. The last image has no keypoints."
    dataset, rng = create_dataset(list("aabbccddeeffg")), np.random.default_rng(0)
    keypoints, descriptors = (rng.normal(size=(6, 20, dim))[np.arange(13) % 6] for dim in (2, 8))
    arrays = keypoints, descriptors, np.arange(13)[:, None].repeat(20, 1) < 12, np.ones((13, 2))
    features = create_features(dataset, score_by_closeness)
    features.model.spec.get_block_size = lambda device: block_size
    features.load = lambda indices, angle: [
        Mock(**{"cpu.return_value.numpy.return_value": array[indices]}) for array in arrays
    ]

    def mine_negatives(**settings):
        return [item.negatives for item in mine_pairs(features, MiningConfig(candidates=1, **settings), workspace)]

    expected = [((index + 6) % 12,) for index in range(12)]
    assert mine_negatives(descriptor_candidates=20) == expected
    assert not any(map(tuple.__eq__, mine_negatives(), expected))
