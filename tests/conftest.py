"""Fixtures. What a plain checkout lacks is found through environment variables, and skips without them."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from browser_support import browser, create_context, launch_chromium, review  # noqa: F401
from playwright.sync_api import sync_playwright
from review_support import review_files, review_server, start_server  # noqa: F401
from support import IDENTITIES, require, write_frame

from wildnb.data.demo import make_demo
from wildnb.utils.settings import load_workspace


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    "Keep each file on one worker. Those that use the cluster share one, as they cancel its jobs, and start first."
    cluster_modules = ("test_install", "test_slurm")
    items.sort(key=lambda item: item.path.stem not in (*cluster_modules, "test_package"))
    for item in items:
        group = "catalogue" if "prepared_catalogue" in item.fixturenames else item.path.stem  # it is then built once
        item.add_marker(pytest.mark.xdist_group("cluster" if item.path.stem in cluster_modules else group))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    "Give each test its own directories and empty settings, apart from the user's."
    for name in ("WILDNB_PROFILE", "WILDNB_MINING_OUTPUTS"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "settings.ini").touch()
    for name, path in [("SETTINGS", "settings.ini"), ("HOME", "home"), ("DATA_ROOT", "data")]:
        monkeypatch.setenv(f"WILDNB_{name}", str(tmp_path / path))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def share_caches(tmp_path_factory):
    "A function that links the caches `names` of a home directory to those of the session. Their keys are content."
    base_directory = tmp_path_factory.getbasetemp()
    directory = (base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory) / "caches"

    def link_caches(home, names=("masks", "detections")):
        home.mkdir(exist_ok=True)
        for name in names:
            (directory / name).mkdir(parents=True, exist_ok=True)
            if not (home / name).exists():
                (home / name).symlink_to(directory / name)

    return link_caches


@pytest.fixture
def shared_masks(home, share_caches):
    "Run the segmenter and the detector on an image only if no other test has."
    share_caches(home)


@pytest.fixture
def shared_features(home, shared_masks, share_caches):
    "Share the features too. It is for tests that neither count nor damage them."
    share_caches(home, ["features"])


@pytest.fixture
def workspace(home):
    return load_workspace()


@pytest.fixture(scope="session")
def synthetic_dataset_directory(tmp_path_factory):
    return make_demo(tmp_path_factory.mktemp("source") / "animals", 4, 6, masks=True)


@pytest.fixture
def dataset_directory(synthetic_dataset_directory, tmp_path):
    "Four generated individuals with four gallery images and two queries each, which a test may change."
    return Path(shutil.copytree(synthetic_dataset_directory, tmp_path / "animals"))


def _open_catalogue(directory):
    from wildnb.catalogue.catalogue import Catalogue

    return Catalogue(directory, recipe="none", columns="identity=Name")


@pytest.fixture(scope="session")
def _prepared_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prepared")
    rows = [
        {"File": f"photos/{label}-{index}.jpg", "Name": identity, "Notes": f"seen, {index}"}
        for label, identity in enumerate(IDENTITIES)
        for index in range(3)
        if write_frame(directory / f"catalogue/photos/{label}-{index}.jpg", label, 3 * index - 3)
    ]
    pd.DataFrame(rows).to_csv(directory / "catalogue/metadata.csv", index=False, sep=";")
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("WILDNB_HOME", str(directory / "home"))
        _open_catalogue(directory / "catalogue").identify(directory / "catalogue/photos/0-0.jpg")
    return directory


@pytest.fixture
def prepared_catalogue(_prepared_directory, home, tmp_path):
    "A catalogue of frames so alike that the pretrained model knows them, moved from where it was prepared."
    shutil.copytree(_prepared_directory / "home", home)
    return _open_catalogue(shutil.copytree(_prepared_directory / "catalogue", tmp_path / "herd"))


@pytest.fixture
def page():
    "A tab in Chromium. A script error, or a request to the network, fails the test."
    with sync_playwright() as playwright:
        tab, errors = launch_chromium(playwright).new_page(), []
        tab.on("request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or errors.append(request))
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        assert not errors


@pytest.fixture
def real_weights():
    directory = os.environ.get("WILDNB_WEIGHTS", "")
    require(directory and Path(directory, "xfeat.pt").exists(), "WILDNB_WEIGHTS names no directory of matcher weights")


@pytest.fixture
def write_real_metadata(tmp_path):
    "A function that writes the metadata of a few individuals of a real dataset, and returns its path."
    directory = os.environ.get("WILDNB_TEST_PHOTOS", "")
    require(directory, "WILDNB_TEST_PHOTOS names no dataset of real photographs")

    def write_metadata(individuals, photos=6):
        metadata = pd.read_csv(Path(directory, "metadata.csv"), dtype=str)
        train, test = (metadata[metadata["split"] == split] for split in ("train", "test"))
        counts = train["identity"].value_counts().sort_index()
        identities = counts.index[(counts >= photos) & counts.index.isin(test["identity"])][:individuals]
        metadata = pd.concat([train.groupby("identity").head(photos), test.groupby("identity").head(2)])
        metadata = metadata[metadata["identity"].isin(identities)]
        paths = [Path(directory, path) for path in metadata["path"]]
        metadata.assign(path=paths).to_csv(tmp_path / "real.csv", index=False)
        return tmp_path / "real.csv"

    return write_metadata
