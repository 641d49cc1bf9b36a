"""`ReidDataset` from a path, a DataFrame or images; its selections; and the hashes that stored work is found by."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from metadata_files import write_images, write_lines
from PIL import ExifTags, Image
from scipy.sparse.csgraph import connected_components
from support import read_json

from wildnb.data.dataset import ReidDataset, find_related, to_dataset
from wildnb.data.splits import label_linked_rows, sample_holdout_mask
from wildnb.utils.errors import UserError
from wildnb.utils.io import get_file_stamp, hash_values


@pytest.fixture
def frame():
    "The metadata of ten images under `images/`: two individuals, in encounters of one or two images."
    Path("images").mkdir()
    for index in range(10):
        Image.new("L", (16, 16), 20 * index).save(f"images/{index}.bmp")
    return pd.DataFrame(
        {
            "path": [f"{index}.bmp" for index in range(10)],
            "identity": ["007"] * 5 + ["7"] * 5,
            "encounter": list("aabbcddeef"),
            "box": ["0 0 8 8"] + [""] * 9,
        }
    )


def test_hashes_and_the_inspection_cache_equal_those_of_earlier_releases(frame, home):
    frame.to_csv("images/metadata.csv", index=False)
    dataset = ReidDataset.from_path("images")
    hashes = dataset.image_hashes[0], dataset.sample_hashes[0]
    assert hashes == ("e4cff7abbcbcbd7e74f018fa266a819a", "da7a1341b6e9d051")
    assert (dataset.compute_hash(), dataset.compute_hash(np.array([1, 7]))) == ("fffb32868b357863", "dfd8472ce2ed1be5")
    assert dataset.with_validation().compute_hash() == "eedd994a904cd396"

    file = Path("images/0.bmp").resolve()
    cache_name = hash_values(file.parent, ["photo", "key", "exif_time", "exif_camera"])
    entries = read_json(home / f"inspected/{cache_name}.json")["photos"]
    assert entries[hash_values(file, get_file_stamp(file), "0 0 8 8", "")] == [*hashes, "", ""]


def test_a_dataframe_equals_its_spreadsheet_and_keeps_its_other_columns(frame):
    frame = frame.rename(columns={"identity": "Name"}).assign(identity="other", Notes="=1+1", blank="")
    frame.to_csv("images/metadata.csv", index=False)
    expected = ReidDataset.from_path("images", columns="identity=Name")
    dataset = ReidDataset.from_dataframe(frame.set_axis([3] * 10), root="images", columns={"identity": "Name"})
    pd.testing.assert_frame_equal(dataset.metadata, expected.metadata)
    assert dataset.compute_hash() == expected.compute_hash() and dataset.is_split_inferred
    assert dataset.to_frame().iloc[0].to_dict() == {
        **{"path": "0.bmp", "identity": "007", "encounter": "a", "split": "train", "box": "0 0 8 8"},
        **{"extra:identity": "other", "Notes": "=1+1", "blank": ""},
    }


def test_a_dataframe_of_python_values_is_relative_to_the_working_directory():
    write_images("0.jpg", "1.jpg", "2.jpg")
    frame = pd.DataFrame({"path": list(map(Path, ["0.jpg", "1.jpg", "2.jpg"])), "identity": [7, 12, None]})
    frame["bbox"] = [[8, 8, 40, 30], np.array([0.0, 0.0, 20.0, 10.0]), None]
    frame["date"] = pd.to_datetime(["2024-03-13 10:00:00", None, None])
    frame["flank"] = pd.Categorical(["left", None, "right"])
    original = frame.copy()
    dataset = ReidDataset.from_dataframe(frame)
    samples = [(sample.identity, sample.label, sample.image.size) for sample in dataset]
    assert samples == [("7", 0, (40, 30)), ("12", 1, (20, 10)), ("", -1, (96, 64))]
    assert dataset.get_column("date").tolist() == ["2024-03-13 10:00:00", "", ""]
    assert dataset.flank_signs.tolist() == [-1, 0, 1] and frame.equals(original)
    assert ReidDataset.from_dataframe(frame[["path"]]).identity_count == 0


def test_images_keep_their_order_and_pixels(home):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2024:03:13 10:00:00"
    write_images("b.jpg", "a.jpg", exif=exif)
    pixels = np.random.default_rng(0).integers(0, 256, (8, 12, 4), np.uint8)
    images = ["b.jpg", Image.fromarray(pixels), Path("a.jpg"), Image.fromarray(pixels)]
    dataset = ReidDataset.from_images(images, identities=["A", 7, "A", None])
    assert dataset.labels.tolist() == [0, 1, 0, -1] and [dataset[i].path.name for i in (0, 2)] == ["b.jpg", "a.jpg"]
    assert (np.dstack([dataset[1].image, dataset[1].mask]) == pixels).all()
    assert list((home / "images").iterdir()) == [dataset[1].path] == [dataset[3].path]
    assert dataset.are_related(np.array([0, 1]), np.array([2, 3])).tolist() == [False, True]

    dataset = ReidDataset.from_images(images[::2], identities=["A", "A"], encounters=[1, 1])
    assert dataset.are_related(np.array(0), np.array(1))
    assert ReidDataset.from_images(images).labels.tolist() == [-1] * 4


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (["0.jpg", "missing.jpg"], r"1 of 2 images cannot be read. For .*missing\.jpg, the file is missing"),
        (pd.DataFrame({"path": ["0.jpg", "empty.jpg"]}), r"empty\.jpg, the file is empty"),
        (pd.DataFrame({"path": ["0.jpg", None]}), "1 of the DataFrame's 2 rows are blank"),
        (pd.DataFrame({"name": ["0.jpg"]}), "no column of photo paths"),
        (pd.DataFrame({"path": []}), "has no photos"),
        ("paths.csv", r"empty\.jpg"),
        ([], "images is empty"),
        ([np.zeros((8, 8))], r"images\[0\] has the type ndarray"),
    ],
)
def test_to_dataset_never_drops_a_row(images, expected, workspace):
    write_images("0.jpg")
    Path("empty.jpg").touch()
    write_lines("paths.csv", "path", "0.jpg", "empty.jpg")
    with pytest.raises(UserError, match=expected):
        to_dataset(images, workspace)


def test_to_dataset_skips_unreadable_rows_on_request(workspace):
    write_images("0.jpg")
    dataset = to_dataset(["missing.jpg", "0.jpg"], workspace, skip_unreadable=True)
    assert len(dataset) == len(dataset.unreadable) == 1 and to_dataset(dataset, workspace) is dataset


def test_identities_must_match_the_images():
    with pytest.raises(UserError, match=r"identities must .* each of the 2 images"):
        ReidDataset.from_images(["0.jpg", "1.jpg"], identities=["A"])


def test_selections_keep_labels_and_groups(frame):
    dataset = ReidDataset.from_dataframe(frame, root="images")
    queries, gallery = dataset.select([5, 0]), dataset.select(dataset.metadata["path"].isin(["1.bmp", "6.bmp"]))
    assert queries.labels.tolist() == [1, 0] and dataset.select(slice(5, None)).identity_count == 1
    assert find_related(queries, gallery).tolist() == [[False, True], [True, False]]
    reopened = ReidDataset.from_dataframe(frame, root="images")
    assert find_related(reopened.select([5, 0]), gallery).tolist() == [[False, True], [True, False]]
    assert find_related(dataset.select([]), gallery).shape == (0, 2)

    other = ReidDataset.from_dataframe(frame.iloc[[5, 1]], root="images")  # its group ids are unrelated
    assert find_related(other, gallery).tolist() == [[False, False], [True, False]]


def test_from_path_takes_a_registry_key(frame, tmp_path):
    frame.to_csv("images/list.csv", index=False)
    write_lines("settings.ini", "[dataset.custom]", f"root = {tmp_path / 'images'}", "sheet = list.csv")
    assert len(ReidDataset.from_path("custom")) == 10


def test_groups_are_connected_components_and_are_held_out_whole():
    labels = st.sampled_from(["", *"abcdefghijklmnop"])

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.lists(st.tuples(st.sampled_from("XYZ"), labels, labels), min_size=1, max_size=30))
    def check_groups(rows):
        metadata = pd.DataFrame(rows, columns=["identity", "encounter", "image_hash"])
        group_ids = label_linked_rows(metadata["encounter"], metadata["image_hash"])
        is_linked = [[any(row0[k] and row0[k] == row1[k] for k in (1, 2)) for row1 in rows] for row0 in rows]
        assert group_ids.tolist() == connected_components(np.array(is_linked))[1].tolist()

        is_held_out = sample_holdout_mask(metadata["identity"].to_numpy(), group_ids)
        assert not set(group_ids[is_held_out]) & set(group_ids[~is_held_out])
        assert set(metadata["identity"][~is_held_out]) == set(metadata["identity"])

    check_groups()
    assert sample_holdout_mask(np.repeat(["X", "Y"], 50), np.arange(100) // 2).sum() == 20


def test_a_dataset_is_indexed_by_row_or_by_column_name(dataset_directory):
    dataset = ReidDataset.from_path(dataset_directory)
    assert dataset["identity"][6] == dataset[6].identity == "animal-01" and len(dataset["path"]) == 24
