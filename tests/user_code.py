"""A file with a user's backend, loss and miner."""

SOURCE = """
from dataclasses import replace

import wildnb

small_patch = replace(wildnb.create_timm_spec("resnet18.a1_in1k"), name="small-patch", max_keypoints=64)


def compute_loss(positive_scores, negative_scores):
    return 100 + negative_scores - positive_scores


def select_pairs(positive_scores, negative_scores):
    return [0], [0]
"""


def write_user_code(path):
    "Write `SOURCE` to `path`, and return the command-line arguments that name its three parts."
    path.write_text(SOURCE)
    return ["--backend", f"{path}:small_patch", "--loss", f"{path}:compute_loss", "--miner", f"{path}:select_pairs"]
