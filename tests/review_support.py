"""A review server in this process, with generated animals and a matcher that needs no model.

An image of the generated animal 3 is called `3-N.jpg`, and `PreparedMatcher` scores by that name.
"""

import shutil
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import httpx
import pandas as pd
import pytest
from PIL import ExifTags, Image

from wildnb.catalogue.audit import MERGED_IDENTITY, Suggestion, build_audit_result
from wildnb.catalogue.config import CatalogueConfig
from wildnb.catalogue.predictions import read_queries
from wildnb.data.demo import draw_animal
from wildnb.review.cards import Match, build_card, build_cluster_card, create_proposal
from wildnb.review.matcher import Matcher
from wildnb.review.server import ReviewServer
from wildnb.review.session import ReviewSession
from wildnb.utils.logging import create_progress_bar

# By the number of the animal. The catalogue has 3 photos of each; 20 and 21 are not in it.
NAMES = ["Imani", "Bora", "Léa", "007", "=1+1", "<b>x</b>", *(f"OlPejeta_2019_Female_{n:02d}" for n in range(6, 12))]
# The animals in each encounter's photos.
CARD_ENCOUNTERS = {"burst": [0] * 12, "pair": [1, 1, 2, 2], "first": [20], "second": [20], "other": [21], "known": [3]}
LOCATION_TAG = b"the secret waterhole"


def get_animal(path):
    return int(Path(path).name.split("-")[0])


def score_pair(path0, path1):
    "Return 0.9 for one animal, and otherwise a score below 0.5 that falls with the number of the second."
    return 0.9 if get_animal(path0) == get_animal(path1) else 0.45 - get_animal(path1) / 100


class PreparedMatcher(Matcher):
    "Ranks by file name. A set flank or a drawn box reverses the ranking."

    def load_gallery(self, rows, train=False, calibrate=False):
        self.rows = rows
        return rows.assign(crop_box="", crop_angle="")

    def rank_rows(self, path, is_reversed=False):
        best = {}
        for row in self.rows.to_dict("records"):
            score = 1 - score_pair(path, row["path"]) if is_reversed else score_pair(path, row["path"])
            if row["identity"] not in best or score > best[row["identity"]].score:
                best[row["identity"]] = Match(row["sample_hash"], row["identity"], score, round(score**4, 3))
        return sorted(best.values(), key=lambda match: -match.score)

    def identify(self, source, name):
        photos, rankings = read_queries(source, self.workspace).assign(decision="unreadable", reason=""), {}
        photos["probability"] = float("nan")
        with create_progress_bar("Identifying", len(photos), "photo") as progress_bar:
            for index, row in photos[photos["problem"] == ""].iterrows():
                best, *_ = rankings[row["sample_hash"]] = self.rank_rows(row["path"])
                is_known = best.score > 0.5 and row["encounter"] != "pair"
                decision = ("known", "it matches this animal") if is_known else ("unsure", "no candidate is certain")
                photos.loc[index, ["decision", "reason", "identity"]] = *decision, best.identity
                photos.loc[index, "probability"] = best.probability
                progress_bar.update()
        return build_card("identify", name, "The rankings are prepared.", photos, rankings), rankings, {}

    def rank_photo(self, row):
        matches = self.rank_rows(row["path"], is_reversed=True)
        proposal = {"decision": "unsure", "identity": matches[0].identity, "probability": matches[0].probability}
        return {"matches": matches, "proposal": create_proposal(proposal, matches), "crop_angle": ""}, {}

    def cluster(self, source, name, train):
        photos = read_queries(source, self.workspace, split=False)
        labels = pd.factorize(photos["path"].map(get_animal))[0]
        return build_cluster_card(name, photos.assign(identity=[f"animal-{label + 1:04d}" for label in labels]))

    def find_crops(self, rows):
        return [{} for _ in rows]

    def audit(self):
        gallery, suggestions, indices_by_animal = self._create_gallery(self.rows), [], defaultdict(list)
        for index, path in enumerate(gallery.get_column("path")):
            indices_by_animal[get_animal(path)].append(index)
        for indices in indices_by_animal.values():
            label = pd.Series(gallery.labels[indices]).mode()[0]
            likely_index = next(index for index in indices if gallery.labels[index] == label)
            for index in (index for index in indices if gallery.labels[index] != label):
                reference = next(
                    i for i, other in enumerate(gallery.labels) if other == gallery.labels[index] and i != index
                )
                suggestions.append(Suggestion(MERGED_IDENTITY, 12.0, reference, index, (index,), likely_index))
        return build_audit_result(gallery, suggestions).to_frame()

    def find_links(self, card_key, rows, query_ids):
        return {
            query_id: [
                Match(photo_id, "", score_pair(rows[query_id]["path"], row["path"]))
                for photo_id, row in rows.items()
                if row["encounter"] != rows[query_id]["encounter"]
            ]
            for query_id in query_ids
        }

    def find_correspondences(self, photo0, photo1):
        return bytes(value for x in range(80, 200, 20) for value in (x, 110 + x % 40, x + 4, 112 + x % 40)).hex()


def write_animal(path, index):
    "Write an image of the animal that `path` names, with a location tag."
    tags = Image.Exif()
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = LOCATION_TAG
    path.parent.mkdir(parents=True, exist_ok=True)
    draw_animal(get_animal(path), index)[0].save(path, exif=tags, comment=LOCATION_TAG)
    return path


@pytest.fixture(scope="session")
def review_files(tmp_path_factory):
    "A directory with `catalogue` and `card`, each with a `metadata.csv`. Do not change it."
    directory, rows = tmp_path_factory.mktemp("review"), {"catalogue": [], "card": []}
    for animal, name in enumerate(NAMES):
        for index in range(3):
            row = {"path": f"photos/{animal}-{index}.jpg", "identity": name, "flank": ["left", "right"][index == 2]}
            date = f"2024-03-{1 + animal + 8 * index:02d} 06:15:00"
            rows["catalogue"].append(row | {"date": date, "station": f"Station{(animal + index) % 3 + 1:02d}"})
    for day, (encounter, animals) in enumerate(CARD_ENCOUNTERS.items(), 1):
        for animal in animals:
            row = {"path": f"Station{day % 3 + 1:02d}/{animal}-{10 + len(rows['card'])}.jpg", "encounter": encounter}
            rows["card"].append(row | {"date": f"2024-04-{day:02d} 21:30:00"})
    for name, frame in rows.items():
        for row in frame:
            write_animal(directory / name / row["path"], int(Path(row["path"]).stem.split("-")[1]))
        pd.DataFrame(frame).to_csv(directory / name / "metadata.csv", index=False)
    return directory


class RunningServer:
    """A server for `catalogue_path`, on a free port of this machine.

    Attributes:
        url: The start-up address, with the token.
        client: An HTTP client that has the cookie.
    """

    def __init__(self, catalogue_path, results=None, **options):
        self.catalogue_path, self._options, self._stack = (
            Path(catalogue_path),
            {"recipe": "none"} | options,
            ExitStack(),
        )
        self.start(results)

    def start(self, results=None):
        config = CatalogueConfig(str(self.catalogue_path), **self._options)
        self.session = self._stack.enter_context(ReviewSession(config, results))
        server = ReviewServer(self.session)
        self._stack.enter_context(server.run_in_thread())
        self.url, self.port = server.url, server.port
        client = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", trust_env=False, verify=False, timeout=300)
        self.client = self._stack.enter_context(client)
        assert self.client.get(self.url).status_code == 303

    def stop(self):
        self._stack.close()

    def restart(self, results=None):
        "Stop, and start again with another port and token."
        self.stop()
        self.start(results)

    def get(self, route, /, **parameters):
        response = self.client.get(f"/api/{route}", params=parameters)
        assert response.status_code == 200, response.text
        return response.json()

    def post(self, route, /, status=200, **body):
        response = self.client.post(f"/api/{route}", json=body)
        assert response.status_code == status, response.text
        return response.json()

    def wait_until_idle(self):
        assert self.session.tasks.worker.wait_until_idle(600) and not self.session.tasks.worker.errors

    def run_job(self, kind, **body):
        "Run a job to its end, and return its `card_id`."
        job_id = self.post("jobs", kind=kind, **body)["id"]
        self.wait_until_idle()
        (job,) = (job for job in self.get("state")["jobs"] if job["id"] == job_id)
        assert job["status"] == "done", job
        return job["card_id"]

    def get_encounter(self, name, card_id=None):
        "Return the encounter `name`, by default of the card `card_id` of this server."
        (summary,) = (row for row in self.get(f"cards/{card_id or self.card_id}")["encounters"] if row["name"] == name)
        return self.get(f"encounters/{summary['id']}")

    def change_photos(self, encounter, photos=slice(None), status=200, **change):
        "Send `change` for some photos of `encounter`, and return the new encounter or the error."
        versions = {photo["id"]: photo["version"] for photo in encounter["photos"][photos]}
        result = self.post("answers", status, encounter_id=encounter["id"], versions=versions, **change)
        return result.get("encounter", result)


@pytest.fixture
def start_server(monkeypatch):
    "A function that starts a `RunningServer`, which is stopped after the test. Its matcher is the prepared one."
    with ExitStack() as stack:

        def start(catalogue_path, results=None, matcher_class=PreparedMatcher, **options):
            monkeypatch.setattr("wildnb.review.session.Matcher", matcher_class)
            stack.callback((server := RunningServer(catalogue_path, results, **options)).stop)
            return server

        yield start


@pytest.fixture
def review_server(review_files, start_server, tmp_path):
    "A server for a copy of the catalogue, in which the copy of the card at `card_path` is identified as `card_id`."
    shutil.copytree(review_files, tmp_path, dirs_exist_ok=True)
    server = start_server(tmp_path / "catalogue")
    server.card_path = tmp_path / "card"
    server.card_id = server.run_job("identify", path=str(server.card_path))
    return server
