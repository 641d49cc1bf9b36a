"""Identifying and answering through the API of `wildnb review`, with prepared rankings."""

import io
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
from metadata_files import write_lines
from PIL import Image
from review_support import NAMES, PreparedMatcher, write_animal
from support import wait_until

from wildnb.catalogue.config import CatalogueConfig
from wildnb.review.session import ReviewSession
from wildnb.utils.errors import UserError
from wildnb.utils.logging import create_progress_bar


def list_answers(encounter):
    return [
        photo["answer"] and (photo["answer"]["identity"] or photo["answer"]["decision"])
        for photo in encounter["photos"]
    ]


def list_candidates(encounter):
    return [candidate["identity"] for candidate in encounter["candidates"]]


def create_answer(identity):
    return {"decision": "new", "identity": identity}


def read_catalogue(server):
    return pd.read_csv(server.catalogue_path / "metadata.csv", dtype=str, keep_default_na=False)


def test_an_encounter_has_all_its_photos_and_every_candidate(review_server):
    encounter = review_server.get_encounter("burst")
    assert len(encounter["photos"]) == 12 and (encounter["decision"], encounter["identity"]) == ("known", "Imani")
    assert (encounter["photos"][0]["date"], encounter["photos"][0]["station"]) == ("2024-04-01 21:30:00", "Station02")
    rest = review_server.get(f"encounters/{encounter['id']}/candidates", offset=10)
    assert list_candidates(encounter) + list_candidates(rest) == NAMES and rest["candidate_count"] == len(NAMES)
    pair = {"query": encounter["photos"][5]["id"], "candidate": rest["candidates"][-1]["photo"]["id"]}
    result = wait_until(
        lambda: (result := review_server.get("correspondences", **pair))["status"] == "ready" and result
    )
    assert len(result["points"]) == 6 and review_server.client.get(result["candidate_url"]).status_code == 200


def test_answers_and_rejections_persist_and_are_undone_in_order(review_server):
    server, encounter = review_server, review_server.get_encounter("pair")
    encounter = server.change_photos(encounter, slice(2), answer={"decision": "known", "identity": "Bora"})
    encounter = server.change_photos(encounter, slice(2, 3), answer={"decision": "unidentifiable"})
    server.change_photos(server.change_photos(server.get_encounter("first"), reject="Imani"), reject="Bora")
    server.restart()
    assert server.get_encounter("first")["photos"][0]["rejected"] == ["Imani", "Bora"]
    assert server.post("undo", 409, expected="Rejected Imani")["code"] == "stale"
    assert (
        server.post("undo", expected=server.get("state")["undo"])["encounter_id"] == server.get_encounter("first")["id"]
    )
    assert [row["is_rejected"] for row in server.get_encounter("first")["candidates"][:2]] == [True, False]
    assert list_answers(server.get_encounter("pair")) == ["Bora", "Bora", "unidentifiable", None]
    for _ in range(3):
        server.post("undo")
    assert list_answers(server.get_encounter("pair")) == [None] * 4 and "no answer" in server.post("undo", 400)["error"]


def test_a_stale_tab_and_a_repeated_request_change_nothing(review_server):
    server, encounter = review_server, review_server.get_encounter("first")
    revision = server.get("state")["revision"]
    for _ in range(2):
        server.change_photos(encounter, answer=create_answer("Zuri"), request_id="one click")
    assert server.change_photos(encounter, status=409, answer=create_answer("Other"))["code"] == "stale"
    assert list_answers(server.get_encounter("first")) == ["Zuri"] and server.get("state")["revision"] != revision
    server.post("undo")
    assert server.get("state")["undo"] is None
    assert server.change_photos(encounter, status=409, answer=create_answer("Other"))["code"] == "stale"


def test_a_similar_name_must_be_confirmed(review_server):
    encounter = review_server.get_encounter("first")
    assert review_server.change_photos(encounter, status=409, answer=create_answer("imani"))["similar"] == ["Imani"]
    assert review_server.change_photos(encounter, status=400, answer=create_answer(" "))["code"] == "invalid"
    assert list_answers(review_server.change_photos(encounter, answer=create_answer("imani"), allow_similar=True)) == [
        "imani"
    ]


def test_a_named_animal_is_ranked_for_the_rest_of_the_card(review_server):
    named = review_server.change_photos(review_server.get_encounter("first"), answer=create_answer("Zuri"))
    best = review_server.get_encounter("second")["candidates"][0]
    assert (best["identity"], best["is_pending"], best["photo"]["id"]) == ("Zuri", True, named["photos"][0]["id"])
    assert "Zuri" not in list_candidates(review_server.get_encounter("other"))
    assert [row["identity"] for row in review_server.get("individuals", search="zur")["individuals"]] == ["Zuri"]
    review_server.post(f"cards/{review_server.card_id}/enrol")
    best = review_server.get_encounter("second")["candidates"][0]
    assert (best["identity"], best["is_pending"]) == ("Zuri", False)


def test_a_box_and_a_flank_rank_again_and_reach_the_catalogue(review_server):
    server, encounter = review_server, review_server.get_encounter("known")
    assert "covers nothing" in server.change_photos(encounter, status=400, box=[2, 2, 0.5, 0.5])["error"]
    server.change_photos(encounter, box=[0.25, 0, 0.5, 0.5])
    server.wait_until_idle()
    encounter = server.get_encounter("known")
    photo = encounter["photos"][0]
    assert list_candidates(encounter)[0] == NAMES[-1] and not photo["is_ranking"]
    assert Image.open(io.BytesIO(server.client.get(photo["full_crop_url"]).content)).size == (192, 144)
    server.post("undo")
    encounter = server.get_encounter("known")
    assert list_candidates(encounter)[0] == "007"
    encounter = server.change_photos(server.change_photos(encounter, flank="right"), box=[0.25, 0, 0.5, 0.5])
    server.change_photos(encounter, answer={"decision": "known", "identity": "007"})
    assert server.post(f"cards/{server.card_id}/enrol")["card"]["pending_count"] == 0
    assert read_catalogue(server).iloc[-1][["identity", "flank", "box"]].tolist() == ["007", "right", "25% 0% 50% 50%"]
    assert server.get_encounter("known")["photos"][0]["is_enrolled"]


def test_enrolled_answers_follow_the_catalogue_and_can_be_changed(review_server):
    server, route = review_server, f"cards/{review_server.card_id}"
    assert server.post(f"{route}/accept", decisions=["known"])["count"] == 13
    server.post("edits", action="rename", identity="007", new_identity="Bond")
    assert server.post(f"{route}/enrol")["card"]["pending_count"] == 0
    assert read_catalogue(server)["identity"].value_counts()[["Imani", "Bond"]].tolist() == [15, 4]
    server.change_photos(server.get_encounter("known"), answer={"decision": "known", "identity": "Bora"})
    server.post(f"{route}/enrol")
    assert read_catalogue(server)["identity"].value_counts()[["Bora", "Bond"]].tolist() == [4, 3]
    shutil.rmtree(server.card_path)
    photo = server.get_encounter("burst")["photos"][0]
    assert server.client.get(photo["full_frame_url"]).status_code == 200
    server.post("edits", action="remove", photo_ids=[photo["id"]])
    assert server.get(route)["pending_count"] == 0
    for edit in server.get("history")["edits"][:3]:
        server.post(f"history/{edit['id']}/undo")
    assert len(read_catalogue(server)) == 3 * len(NAMES) and server.get(route)["pending_count"] == 13


def test_the_offline_pages_answers_are_loaded(review_server):
    server, route = review_server, f"cards/{review_server.card_id}/import"
    first, known = (server.get_encounter(name)["photos"][0] for name in ("first", "known"))
    lines = ["path,encounter,decision,identity,query_id", f"x.jpg,first,new,'=2+2,{'0' * 16}-{first['id']}"]
    lines += [f"{known['path']},known,known,007,", "gone.jpg,,new,Zed,"]
    assert "Choose that card's" in server.post(route, 400, text=f"{lines[0]}\n{lines[-1]}")["error"]
    assert "The loaded file" in server.post(route, 400, text="a,b\n1,2")["error"]
    result = server.post(route, text="\n".join(lines))
    assert (result["count"], result["skipped_count"]) == (2, 1)
    assert [list_answers(server.get_encounter(name)) for name in ("first", "known")] == [["=2+2"], ["007"]]


def test_dropped_photos_are_identified_and_deleted_with_their_card(review_server, tmp_path):
    server, upload_id = review_server, review_server.post("uploads")["id"]
    contents = [write_animal(tmp_path / "1-1.jpg", index).read_bytes() for index in (70, 71)]
    for name, content in [*(("Station07/1-1.jpg", content) for content in contents), ("2-1.jpg", b"damaged")]:
        assert server.client.put(f"/api/uploads/{upload_id}", params={"name": name}, content=content).status_code == 200
    for name in ("../1-2.jpg", "a/../../1-2.jpg", "metadata.csv", ""):
        assert server.client.put(f"/api/uploads/{upload_id}", params={"name": name}, content=b"x").status_code == 400
    card_id = server.run_job("identify", upload_id=upload_id)
    server.restart()
    card = server.get(f"cards/{card_id}")
    assert card["photo_count"] == 2 and [row["path"] for row in card["unreadable"]] == ["2-1.jpg"]
    assert server.get("state")["catalogue"]["photo_count"] == 3 * len(NAMES)
    server.client.delete(f"/api/cards/{card_id}")
    assert not list(server.session.uploads.directory.iterdir()) and len(server.get("state")["cards"]) == 1


def test_dropped_photos_move_with_their_catalogue(review_server, start_server, tmp_path):
    upload_id, content = review_server.post("uploads")["id"], write_animal(tmp_path / "1-1.jpg", 70).read_bytes()
    review_server.client.put(f"/api/uploads/{upload_id}", params={"name": "Station07/1-1.jpg"}, content=content)
    card_id = review_server.run_job("identify", upload_id=upload_id)
    review_server.stop()
    server = start_server((tmp_path / "catalogue").rename(tmp_path / "moved"))
    ((photo_id, row),) = server.session.state.cards[card_id].rows.items()
    assert Path(row["file"]).read_bytes() == content
    assert server.client.get(f"/images/queries/{photo_id}/full_frame").status_code == 200


def test_the_chooser_lists_only_directories(review_server):
    listing = review_server.get("directories", path=str(review_server.card_path))
    assert [entry["name"] for entry in listing["directories"]] == ["Station01", "Station02", "Station03"]
    assert (
        "metadata" not in str(listing) and review_server.client.get("/api/directories?path=/missing").status_code == 400
    )
    assert "There is no dataset" in review_server.post("jobs", 400, kind="identify", path="missing")["error"]


class TrainingMatcher(PreparedMatcher):
    "Trains until it is interrupted."

    def load_gallery(self, rows, train=False, calibrate=False):
        with create_progress_bar("Fine-tuning", 10**6, "step") as progress_bar:
            while train and not threading.Event().wait(0.01):
                progress_bar.update()
        return super().load_gallery(rows)


def test_training_is_explained_and_can_be_cancelled_resumed_or_skipped(review_files, start_server, tmp_path):
    catalogue_path = shutil.copytree(review_files / "catalogue", tmp_path / "catalogue")
    server = start_server(catalogue_path, matcher_class=TrainingMatcher, recipe="default")

    def wait_for_training():
        return wait_until(lambda: (job := server.get("state")["jobs"][-1])["done"] and job)

    server.post("jobs", kind="identify", path=str(review_files / "card"))
    job = wait_for_training()
    assert job["is_training"] and job["stage"] == "Fine-tuning" and "Skip the training" in job["messages"][0]
    assert server.post(f"jobs/{job['id']}/cancel")["status"] == "cancelled"
    server.wait_until_idle()
    server.post("jobs", kind="identify", path=str(review_files / "card"))
    server.restart()
    server.post(f"jobs/{wait_for_training()['id']}/skip-training")
    server.wait_until_idle()
    state = server.get("state")
    assert [job["status"] for job in state["jobs"]] == ["done"] and state["cards"][0]["photo_count"] == 20


def test_a_second_session_and_unusable_results_are_refused(review_server):
    with pytest.raises(UserError, match="is open in another"):
        ReviewSession(CatalogueConfig(str(review_server.catalogue_path)))
    with pytest.raises(UserError, match="Give the --out directory"):
        review_server.restart(Path("card"))
    review_server.start()


def test_a_photo_is_refused_as_the_catalogue(start_server, tmp_path):
    path = write_animal(tmp_path / "card/1-1.jpg", 70)
    with pytest.raises(UserError, match="is one photo"):
        start_server(path)
    assert list(path.parent.iterdir()) == [path]


def test_released_results_open_once_and_a_missing_photo_is_listed(review_server):
    server, path = review_server, write_animal(Path("later/1-80.jpg").absolute(), 80)
    write_lines(
        "identified/photos.csv",
        "path,encounter,decision,identity,probability,reason,file,box",
        f"1-80.jpg,photo-1,known,Bora,0.95,it matches,{path},",
        f"gone.jpg,photo-2,unsure,Imani,0.3,no candidate is certain,{path.with_name('gone.jpg')},",
    )
    matches = [
        "1-80.jpg,1,Bora,0.8,photos/1-2.jpg",
        "1-80.jpg,2,007,0.3,moved.jpg",
        "gone.jpg,1,Imani,0.4,photos/0-0.jpg",
    ]
    write_lines("identified/matches.csv", "path,rank,identity,score,catalogue_path", *matches)
    write_lines("clustered/catalogue.csv", "path,identity", "../later/1-80.jpg,animal-0001")
    for results in ("clustered", "identified", "identified"):
        server.restart(results)
    state = server.get("state")
    assert [card["kind"] for card in state["cards"]] == ["identify", "cluster", "identify"]
    assert [row["path"] for row in state["cards"][2]["unreadable"]] == ["gone.jpg"]
    best, second, *_ = server.get_encounter("photo-1", state["start_card_id"])["candidates"]
    assert (best["photo"]["path"], best["probability"], second["identity"]) == ("photos/1-2.jpg", 0.95, "007")
