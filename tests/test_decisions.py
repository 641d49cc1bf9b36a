"""A photo never takes a name against its own evidence, and `new` needs grounds."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ImageEnhance, ImageFilter, ImageOps
from support import IDENTITIES, write_frame

from wildnb.api import Catalogue, cluster, evaluate
from wildnb.catalogue.predictions import predict, read_queries
from wildnb.data.demo import draw_animal
from wildnb.data.registry import find_source
from wildnb.reporting.review_page import build_review_data
from wildnb.retrieval.calibration import IdentityScorer, calibrate
from wildnb.retrieval.evaluation import get_score_directory

METADATA_PATH = Path("herd/metadata.csv")


def read_metadata():
    return pd.read_csv(METADATA_PATH, sep=";", dtype=str, keep_default_na=False)


def identify_queries(catalogue, **columns):
    """Identify the images in card/, through a sheet of `columns` if any are given."""
    if columns:
        paths = sorted(path.name for path in Path("card").glob("*.jpg"))
        pd.DataFrame({"path": paths, **columns}).to_csv("card/metadata.csv", index=False)
    predictions = catalogue.identify("card")
    decisions = predictions.to_frame()
    return predictions, decisions.set_index(decisions["path"].str.removesuffix(".jpg"))


def test_other_animals_in_an_encounter_do_not_take_its_name(prepared_catalogue):
    for name, label, angle in [("a0", 1, 1), ("a1", 1, 2), ("b0", 50, 1), ("b1", 50, 2), ("c", 51, 1)]:
        write_frame(Path(f"card/{name}.jpg"), label, angle, "10:00:00")
    for columns in ({}, {"encounter": "dusk"}):
        predictions, decisions = identify_queries(prepared_catalogue, **columns)
        assert decisions["decision"].tolist() == ["known"] * 2 + ["unsure"] * 3
        assert decisions["identity"]["a0"] == IDENTITIES[1] and f"show {IDENTITIES[1]}, but" in decisions["reason"]["c"]
        review_data = build_review_data(predictions.gallery, predictions.photos, predictions.arrays)
        review_groups = [[image["path"] for image in group["images"]] for group in review_data["encounters"]]
        assert sorted(review_groups) == [["a0.jpg", "a1.jpg"], ["b0.jpg", "b1.jpg"], ["c.jpg"]]

    _, decisions = identify_queries(prepared_catalogue, encounter=["x", "x", "", "", ""])
    assert decisions["decision"].tolist() == ["known"] * 2 + ["new"] * 2 + ["unsure"]
    assert pd.factorize(decisions["encounter"])[0].tolist() == [0, 0, 1, 1, 2]
    _, decisions = identify_queries(prepared_catalogue, encounter=["x", "x", "y", "y", "y"])
    assert decisions["decision"].tolist() == ["known"] * 2 + ["new"] * 3


def test_two_known_animals_and_a_copy(prepared_catalogue):
    write_frame(Path("card/a.jpg"), 3)
    write_frame(Path("card/b.jpg"), 4)
    shutil.copy("herd/photos/5-0.jpg", "card/copy.jpg")
    write_frame(Path("card/new.jpg"), 50)
    predictions, decisions = identify_queries(
        prepared_catalogue, encounter=["x", "x", "y", "y"], identity=[*IDENTITIES[3:6], "stranger"]
    )
    assert [predictions.measure()[name] for name in ("encounters", "seen_before")] == [3, 1]
    assert decisions["decision"].tolist() == ["unsure", "unsure", "known", "unsure"]
    assert decisions["encounter"].is_unique
    assert decisions["identity"].tolist()[:3] == IDENTITIES[3:6] and "different animals" in decisions["reason"]["a"]

    read_metadata()[12:18].to_csv(METADATA_PATH, index=False)
    predictions, decisions = identify_queries(prepared_catalogue, encounter="x")
    assert not predictions.classifier.calibration.is_trusted
    assert decisions["decision"].tolist() == ["unsure", "unsure", "known", "unsure"]


def test_a_small_catalogue_names_an_overwhelming_match_from_another_station(prepared_catalogue):
    read_metadata()[12:18].assign(station="ridge").to_csv(METADATA_PATH, index=False)
    for name, label, angle in [("a0", 4, 1), ("a1", 4, 2), ("b", 50, 1), ("same station", 5, 1)]:
        write_frame(Path(f"card/{name}.jpg"), label, angle)
    _, decisions = identify_queries(prepared_catalogue, encounter=list("xxxy"), station=["ford"] * 3 + ["ridge"])
    assert decisions["decision"].tolist() == ["known", "known", "unsure", "unsure"]
    assert decisions["identity"]["a0"] == IDENTITIES[4] and decisions["probability"].isna().all()
    assert pd.factorize(decisions["encounter"])[0].tolist() == [0, 0, 1, 2]


def test_texture_scores_calibrate_a_catalogue_with_few_held_out_encounters(prepared_catalogue, workspace):
    classifier = prepared_catalogue.identify("herd/photos/0-0.jpg").classifier
    gallery = classifier.gallery
    scorer = IdentityScorer(classifier.scorer.cascade, gallery, get_score_directory(gallery, workspace))
    calibration = calibrate(scorer, np.arange(3))
    assert calibration.is_texture_only and calibration.encounter_count == 30

    for name, label, angle, time in [("a", 1, 1, "09:00:00"), ("b0", 50, 1, "10:00:00"), ("b1", 50, 2, "10:00:00")]:
        write_frame(Path(f"card/{name}.jpg"), label, angle, time)
    source = find_source("card")
    predictions = predict(
        replace(classifier, calibration=calibration), source, read_queries(source, workspace), workspace
    )
    assert predictions.decisions["decision"].tolist() == ["known", "new", "new"]
    assert predictions.decisions["identity"][0] == IDENTITIES[1]


def test_poor_frames_and_the_other_flank_keep_the_name(prepared_catalogue):
    transforms = {
        "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(8)),
        "dark": lambda image: ImageEnhance.Brightness(image).enhance(0.15),
        "good": lambda image: image,
        "mirrored": lambda _: ImageOps.mirror(draw_animal(50, 0)[0]),  # the other flank has other markings
    }
    for seconds, (name, transform) in enumerate(transforms.items()):
        write_frame(Path(f"card/{name}.jpg"), 2, 1 + seconds, f"10:00:0{seconds}", transform)
    _, decisions = identify_queries(prepared_catalogue)
    assert set(decisions["decision"]) == {"known"} and set(decisions["identity"]) == {IDENTITIES[2]}
    assert decisions["photo_decision"]["blurred"] != "known" and decisions["photo_decision"]["mirrored"] != "known"

    read_metadata().assign(flank="left").to_csv(METADATA_PATH, index=False)
    _, decisions = identify_queries(prepared_catalogue, encounter="x", flank=["left", "left", "left", "right"])
    assert set(decisions["decision"]) == {"known"}


def test_nothing_is_new_while_an_individual_has_no_readable_photo(prepared_catalogue):
    write_frame(Path("card/new.jpg"), 50)
    metadata = read_metadata().assign(species="deer")
    metadata.loc[30] = ["lost.jpg", "Ghost", "", "deer"]
    metadata.loc[31] = ["lost too.jpg", IDENTITIES[0], "", "deer"]
    metadata.to_csv(METADATA_PATH, index=False)
    _, decisions = identify_queries(prepared_catalogue, species="deer")
    assert decisions["decision"]["new"] == "unsure"
    assert decisions["reason"]["new"].endswith("no readable photo of Ghost")

    metadata.loc[30, "species"] = "seal"
    metadata.to_csv(METADATA_PATH, index=False)
    assert identify_queries(prepared_catalogue, species="deer")[1]["decision"]["new"] == "new"
    assert identify_queries(prepared_catalogue, species="seal")[1]["decision"]["new"] == "unsure"


def test_a_name_that_two_species_have(prepared_catalogue):
    metadata = read_metadata().assign(species=["deer"] * 27 + ["seal"] * 3)
    metadata.assign(Name=metadata["Name"].replace("Rex", IDENTITIES[0])).to_csv(METADATA_PATH, index=False)
    write_frame(Path("card/a.jpg"), 0)
    write_frame(Path("card/b.jpg"), 9)
    _, decisions = identify_queries(Catalogue("herd", recipe="none", columns="identity=Name"))
    assert decisions[["decision", "identity", "species"]].to_numpy().tolist() == [
        ["known", IDENTITIES[0], "deer"],
        ["known", IDENTITIES[0], "seal"],
    ]


def test_cluster_checks_bursts_and_writes_only_stated_encounters(prepared_catalogue):
    metadata = read_metadata().head(15)
    metadata["date"] = ["2024-03-13 10:00:00"] * 6 + [""] * 9
    metadata["encounter"] = [""] * 12 + ["dusk"] * 3
    metadata.to_csv(METADATA_PATH, index=False)
    cluster("herd", "proposal", recipe="none")
    proposal = pd.read_csv("proposal/catalogue.csv", keep_default_na=False)
    assert proposal["encounter"].tolist() == metadata["encounter"].tolist()
    assert pd.factorize(proposal["identity"])[0].tolist() == pd.factorize(metadata["Name"])[0].tolist()


def test_evaluate_ranks_as_identify_does(prepared_catalogue):
    # The last two encounters are mislabelled, so that top-1 is neither 0 nor 1.
    encounters = [(1, 1, "left"), (2, 2, "right"), (3, 3, ""), (50, 4, "left"), (6, 5, "")]
    query_records = [
        {"File": f"new/{label}-{angle}.jpg", "Name": IDENTITIES[true_label], "encounter": f"e{label}", "flank": flank}
        for label, true_label, flank in encounters
        for angle in (1, 2)
        if write_frame(Path(f"herd/new/{label}-{angle}.jpg"), label, angle)
    ]
    metadata = read_metadata().assign(split="train", flank=["left", "left", "right"] * 10)
    pd.concat([metadata, pd.DataFrame(query_records).assign(split="test")]).to_csv(METADATA_PATH, index=False)

    predictions = prepared_catalogue.identify("herd")
    evaluation = evaluate("herd", "results", recipe="none", columns="identity=Name")
    pd.testing.assert_frame_equal(evaluation.matches, predictions.matches, atol=2e-6)
    top1_identities = predictions.gallery.get_column("identity")[predictions.arrays["review_candidates"][:, 0]]
    is_hit = top1_identities == predictions.photos["true_identity"].to_numpy()
    assert (evaluation.results["adapted"].encounter_ranks == 1).tolist() == is_hit.tolist()
    assert 0.6 <= evaluation.metrics["adapted"]["encounter"]["top1"] == is_hit.mean() < 1
