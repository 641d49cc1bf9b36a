"""Correcting, browsing and exporting a catalogue through the API of `wildnb review`."""

import shutil

import pandas as pd
from metadata_files import invoke_command
from review_support import NAMES

DEPLOYMENTS = "station,start,end,latitude,longitude\n" + "".join(
    f"Station0{number},2024-03-01,2024-04-30,35.1{number}7,76.4{number}9\n" for number in (1, 2, 3)
)


def count_photos(server):
    return {row["identity"]: row["photo_count"] for row in server.get("individuals")["individuals"]}


def list_photo_ids(server, identity):
    return [photo["id"] for photo in server.get("individual", identity=identity)["photos"]]


def test_edits_reach_the_candidates_and_are_undone_after_a_restart(review_server):
    server, path = review_server, review_server.catalogue_path / "metadata.csv"
    original = pd.read_csv(path, dtype=str)
    server.change_photos(server.get_encounter("burst"), answer={"decision": "known", "identity": "Imani"})
    assert server.post("edits", 409, action="rename", identity="Imani", new_identity="Bora")["code"] == "name_exists"
    server.post("edits", action="merge", identities=["Imani", "Bora"], new_identity="Bora")
    server.post("edits", action="move", photo_ids=list_photo_ids(server, "007")[:1], new_identity="Split")
    server.post("edits", action="remove", photo_ids=list_photo_ids(server, "Léa")[:1])
    assert [count_photos(server).get(name) for name in ("Imani", "Bora", "Split", "Léa")] == [None, 18, 1, 2]
    encounter = server.get_encounter("burst")
    assert encounter["identities"] == [encounter["identity"]] == [encounter["candidates"][0]["identity"]] == ["Bora"]
    server.restart()
    for edit in server.get("history")["edits"]:
        server.post(f"history/{edit['id']}/undo")
    assert pd.read_csv(path, dtype=str).equals(original) and server.get_encounter("burst")["identities"] == ["Imani"]


def test_a_change_by_a_command_or_a_spreadsheet_program_is_followed(review_server):
    server, path = review_server, review_server.catalogue_path / "metadata.csv"
    invoke_command("rename", "--catalogue", server.catalogue_path, "Imani", "Amani")
    assert server.get_encounter("burst")["identity"] == "Amani"
    path.write_text(path.read_text().replace("Bora", "Boris"))
    server.post("edits", action="rename", identity="Léa", new_identity="Leila")
    assert {"Amani", "Boris", "Leila"} <= count_photos(server).keys() and "Boris" in path.read_text()


def test_individuals_are_searched_and_described(review_server):
    assert review_server.get("individuals", search="olpejeta 2019", limit=2)["count"] == 6
    assert review_server.get("individuals", search="lea")["individuals"][0]["identity"] == "Léa"
    assert review_server.get("individuals", flank="right", station="Station03")["count"] == 4
    individual = review_server.get("individual", identity="<b>x</b>")
    assert [individual[flank]["flank"] for flank in ("left", "right")] == ["left", "right"]
    assert [row["station"] for row in individual["sightings"]] == ["Station03", "Station01", "Station02"]
    assert review_server.get("survey")["totals"]["individual_count"] == len(NAMES)
    assert review_server.client.get("/api/individual?identity=nobody").status_code == 404


def test_suspects_are_accepted_changed_or_dismissed(review_server):
    server = review_server
    moved_ids = [list_photo_ids(server, name)[0] for name in NAMES[:3]]
    for photo_id, name in zip(moved_ids, NAMES[3:6], strict=True):
        server.post("edits", action="move", photo_ids=[photo_id], new_identity=name)
    server.run_job("audit")
    suspects = server.get("audit")["suspects"]
    assert [(row["photos"][0]["id"], row["likely_identity"]) for row in suspects] == list(
        zip(moved_ids, NAMES, strict=False)
    )
    edit = server.post(f"audit/{suspects[0]['id']}", action="accept")["edit"]
    assert server.post(f"audit/{suspects[0]['id']}", 409, action="accept")["code"] == "stale"
    server.post(f"audit/{suspects[1]['id']}", action="accept", new_identity="Own")
    server.post(f"audit/{suspects[2]['id']}", action="dismiss")
    assert [count_photos(server)[name] for name in ("Imani", "Own", "Léa")] == [3, 1, 2]
    server.post(f"history/{edit['id']}/undo")
    server.restart()
    assert [row["status"] for row in server.get("audit")["suspects"]] == ["open", "accepted", "dismissed"]


def test_a_released_audit_opens_with_its_real_suspects(review_server, tmp_path):
    (tmp_path / "audited").mkdir()
    (tmp_path / "audited/audit.csv").write_text(
        "rank,kind,identity,other_identity,evidence,path,other_path,apart\n"
        '1,"one animal, two names",Imani,Bora,8.5,photos/0-0.jpg,photos/1-0.jpg,\n'
        '2,"two animals, one name",007,007,0.4,photos/3-0.jpg,photos/3-1.jpg,photos/3-1.jpg\n'
    )
    review_server.restart(tmp_path / "audited")
    (suspect,) = review_server.get("audit")["suspects"]
    review_server.post(f"audit/{suspect['id']}", action="accept")
    assert review_server.get("state")["start_view"] == "audit" and count_photos(review_server)["Imani"] == 6


def test_a_first_catalogue_starts_from_a_clustering(review_files, start_server, tmp_path):
    server, card_path = start_server(tmp_path / "new/herd"), shutil.copytree(review_files / "card", tmp_path / "card")
    assert "Start with cluster" in server.post("jobs", 400, kind="identify", path=str(card_path))["error"]
    assert server.get("survey")["totals"]["photo_count"] == 0 and server.get("individuals")["count"] == 0
    server.card_id = server.run_job("cluster", path=str(card_path))
    server.change_photos(server.get_encounter("animal-0001"), slice(2), answer={"decision": "new", "identity": "Split"})
    server.post(f"cards/{server.card_id}/accept", decisions=["new", "no_animal"])
    server.post("edits", action="merge", identities=["animal-0002", "animal-0003"], new_identity="Bora")
    server.post(f"cards/{server.card_id}/enrol")
    expected = {"animal-0001": 10, "animal-0004": 2, "animal-0005": 1, "animal-0006": 1, "Bora": 4, "Split": 2}
    assert {path.name: len(list(path.rglob("*.jpg"))) for path in server.catalogue_path.glob("[!.]*/")} == expected
    assert server.get("individual", identity="Bora")["stations"] == ["Station03"]

    card_id = server.run_job("cluster", path=str(review_files / "catalogue"))
    names = [row["identity"] for row in server.get(f"cards/{card_id}")["encounters"]]
    assert len(set(names)) == len(NAMES) and expected.keys().isdisjoint(names)


def test_coordinates_appear_only_in_secrs_detector_file(review_server):
    server = review_server
    assert "Load a deployments sheet" in server.post("exports", 400, format="secr")["error"]
    assert "sites.csv" in server.client.put("/api/deployments?name=sites.csv", content="a,b\n1,2\n").json()["error"]
    assert server.client.put("/api/deployments?name=sites.csv", content=DEPLOYMENTS).json()["station_count"] == 3
    server.restart()
    assert "Did you mean 'occasion'" in server.post("exports", 400, format="mark", ocasion="week")["error"]
    assert server.post("exports", 400, format="secr", deployments="card/metadata.csv")["code"] == "invalid"

    def download_export(kind):
        files = server.post("exports", format=kind, occasion="week", start="2024-03-01")["files"]
        return {file["name"]: server.client.get(file["url"]).text for file in files}

    files = download_export("secr")
    assert len(files["captures.txt"].splitlines()) == 1 + 3 * len(NAMES) and "secr.zip" in files
    easting = files.pop("detectors.txt").splitlines()[-1].split()[1]
    texts = [files["captures.txt"], *download_export("mark").values()]
    texts += map(str, [server.get("state"), server.get("survey"), server.get("individual", identity="Imani")])
    assert float(easting) > 10**5 and not any("35.1" in text or easting in text for text in texts)
