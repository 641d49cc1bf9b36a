"""`cluster` and `audit`, on generated animals."""

from pathlib import Path

import pandas as pd
from metadata_files import invoke_command
from support import IDENTITIES, slow

from wildnb import cluster, read_dataset
from wildnb.data.demo import draw_trap_frame


def read_frame(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


@slow
def test_audit_lists_only_the_split_and_the_merged_identity(prepared_catalogue):
    metadata = read_frame("herd/metadata.csv", sep=";")
    metadata.iloc[0, 1], metadata.iloc[27:, 1] = "Twin", "NA"
    metadata.to_csv("herd/metadata.csv", index=False)
    invoke_command("audit", "--catalogue", "herd", "--columns", "identity=Name", "--recipe", "none", "--out", "audited")
    suspects = read_frame("audited/audit.csv").sort_values("other_identity")
    expected = [["NA", "NA", ""], ["007", "Twin", "007"]]
    assert suspects[["identity", "other_identity", "likely_identity"]].to_numpy().tolist() == expected
    assert suspects["suspect_path"].iloc[1] == "photos/0-0.jpg" and suspects["strength"].iloc[0] == "strong"


def test_cluster_groups_a_directory(prepared_catalogue):
    invoke_command("cluster", "--dataset", "herd/photos", "--recipe", "none", "--out", "herd/photos/first")
    proposal = read_dataset("herd/photos/first/catalogue.csv").metadata
    assert (proposal["path"].str[3].groupby(proposal["identity"]).nunique() == 1).all()
    assert proposal["identity"].nunique() == len(IDENTITIES) and len(read_dataset("herd/photos")) == 30


DETECTOR_SOURCE = """
import numpy as np

class HalvesDetector:
    def detect_animals(self, images):
        boxes = [[0.02, 0.1, 0.4, 0.475], [0.55, 0.52, 0.93, 0.895]]
        return [(boxes, [0.99 * self.has_contrast(image, box) for box in boxes]) for image in images]

    def has_contrast(self, image, box):
        crop = np.asarray(image.convert("L").crop(tuple(np.array(box) * (2 * image.size))))
        return float(crop.std() > 22)
"""


def test_cluster_divides_a_frame_with_two_animals_and_leaves_an_empty_one_unnamed(shared_features):
    Path("halves_detector.py").write_text(DETECTOR_SOURCE)
    Path("settings.ini").write_text("[wildnb]\ndetector = halves_detector.py:HalvesDetector\n")
    Path("card").mkdir()
    left, right = (16, 58), (424, 300)
    for index, (station, animals) in enumerate([(0, {0: left, 1: right}), (1, {0: right}), (2, {1: left}), (2, {})]):
        draw_trap_frame(station, animals).save(f"card/{index}.jpg")
    cluster("./card", "out", recipe="none")
    proposal = read_frame("out/catalogue.csv").sort_values(["path", "box"])
    assert proposal["path"].tolist() == [f"../card/{index}.jpg" for index in (0, 0, 1, 2, 3)]
    assert pd.factorize(proposal["identity"])[0].tolist() == [0, 1, 0, 1, 2] and proposal["identity"].iloc[-1] == ""
