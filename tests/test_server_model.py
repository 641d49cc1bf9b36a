"""`wildnb review` with the real model, on generated animals."""

from pathlib import Path

from support import IDENTITIES, wait_until, write_frame

from wildnb.review.matcher import Matcher


def test_results_open_and_the_loaded_model_follows_edits(prepared_catalogue, start_server):
    for path, animal, angle in [("known.jpg", 9, 1), ("first.jpg", 30, 1), ("second.jpg", 30, 3)]:
        write_frame(Path("card", path), animal, angle)
    prepared_catalogue.identify("./card", "results")
    server = start_server(Path("herd").absolute(), "results", Matcher, columns="identity=Name")
    server.wait_until_idle()

    def get_encounter(path):
        encounters = (server.get(f"encounters/{row['id']}") for row in server.get("cards/1")["encounters"])
        return next(encounter for encounter in encounters if encounter["photos"][0]["path"] == path)

    assert server.get("state")["start_card_id"] == 1 and get_encounter("known.jpg")["identity"] == "Rex"
    server.change_photos(get_encounter("first.jpg"), answer={"decision": "new", "identity": "Zuri"})
    best = (second := get_encounter("second.jpg"))["candidates"][0]
    assert best["identity"] == "Zuri" and second["candidate_count"] == len(IDENTITIES) + 1
    pair = {"query": second["photos"][0]["id"], "candidate": best["photo"]["id"]}
    points = wait_until(lambda: server.get("correspondences", **pair)["points"])
    assert len(points) > 8 and all(abs(x0 - x1) + abs(y0 - y1) < 0.1 for x0, y0, x1, y1 in points)

    model = server.session.tasks.matcher.reidentifier.model
    server.post("cards/1/enrol")
    server.post("edits", action="rename", identity="Zuri", new_identity="Zena")
    server.change_photos(get_encounter("second.jpg"), box=[0.02, 0.02, 0.96, 0.96])
    server.wait_until_idle()
    assert get_encounter("second.jpg")["identity"] == "Zena"
    assert server.session.tasks.matcher.reidentifier.model is model

    write_frame(Path("later/third.jpg"), 30, 2)
    (encounter,) = server.get(f"cards/{server.run_job('identify', path='later')}")["encounters"]
    encounter = server.get(f"encounters/{encounter['id']}")
    assert encounter["identity"] == "Zena"
    pair = {"query": encounter["photos"][0]["id"], "candidate": encounter["candidates"][1]["photo"]["id"]}
    assert server.get("correspondences", **pair)["status"] == "ready"
