"""The guards of `wildnb review`, and its durability. Every request goes to a server that the test started."""

import subprocess
import sys
from dataclasses import replace

import httpx
import psutil
from review_support import LOCATION_TAG, write_animal

from wildnb.review.config import REVIEW_CONFIG


def test_requests_need_the_token_and_this_servers_host_and_origin(review_server):
    server, photo = review_server, review_server.get_encounter("first")["photos"][0]
    with httpx.Client(base_url=server.client.base_url, trust_env=False, verify=False) as stranger:
        for route in ("/", "/?token=wrong", "/api/state", "/static/index.html", photo["crop_url"]):
            assert stranger.get(route).status_code == 401
        assert stranger.get(server.url, headers={"Host": "example.invalid"}).status_code == 403
        cookie = stranger.get(server.url).headers["set-cookie"]
        assert cookie.startswith(f"wildnb-{server.port}=") and "HttpOnly" in cookie
    for headers in [
        {"Host": f"example.invalid:{server.port}"},
        {"Origin": "http://example.invalid"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{server.port + 1}"},
        {"Sec-Fetch-Site": "same-site"},
    ]:
        assert server.client.post(f"/api/cards/{server.card_id}/accept", json={}, headers=headers).status_code == 403
        assert server.client.get(photo["crop_url"], headers=headers).status_code == 403
    response = server.client.get("/api/state", headers={"Origin": f"http://127.0.0.1:{server.port}"})
    assert response.json()["undo"] is None and "default-src 'none'" in response.headers["content-security-policy"]


def test_images_are_served_only_by_id_and_without_tags(review_server):
    server, encounter = review_server, review_server.get_encounter("first")
    query = encounter["photos"][0]
    assert LOCATION_TAG in (server.card_path / query["path"]).read_bytes()
    for photo in (query, encounter["candidates"][0]["photo"]):
        for content in (server.client.get(url).content for name, url in photo.items() if name.endswith("_url")):
            assert content.startswith(b"\xff\xd8") and LOCATION_TAG not in content and b"Exif" not in content
    for route in (
        "/images/catalogue/photos%2F0-0.jpg/frame",
        f"/images/catalogue/{query['id']}/frame",
        "/static/%2E%2E/registry.ini",
    ):
        assert server.client.get(route).json()["code"] == "not_found"
    write_animal(server.card_path / query["path"], 99)
    assert "replaced by another photo" in server.client.get(query["full_frame_url"]).json()["error"]


def test_bad_requests_get_messages(review_server, monkeypatch):
    server, route = review_server, f"/api/uploads/{review_server.post('uploads')['id']}?name=1-1.jpg"
    for module in ("files", "guards"):
        monkeypatch.setattr(f"wildnb.review.{module}.REVIEW_CONFIG", replace(REVIEW_CONFIG, max_upload_bytes=1000))
    for content in (bytes(1001), iter([bytes(600)] * 2)):
        assert server.client.put(route, content=content).json()["code"] == "too_large"
    assert not [path for path in server.session.uploads.directory.rglob("*") if path.is_file()]
    assert "versions" in server.post("answers", 400, encounter_id="1-0")["error"]
    assert "exactly one" in server.post("answers", 400, encounter_id="1-0", versions={})["error"]
    assert server.client.post("/api/edits", content="{").json()["code"] == "invalid"
    assert server.client.get("/api/encounters/1-99").json()["code"] == "not_found"


def test_sigkill_loses_no_acknowledged_answer(review_server):
    server, encounter = review_server, review_server.get_encounter("burst")
    server.stop()
    arguments = ["review", "--catalogue", server.catalogue_path, "--no-browser"]
    command = [sys.executable, "-c", "from wildnb.cli.main import main; main()", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = httpx.URL(next(line for line in process.stdout if line.startswith("http://")).strip())
            server.client = httpx.Client(
                base_url=f"http://127.0.0.1:{url.port}", trust_env=False, verify=False, timeout=300
            )
            server.client.get(url)
            for index in range(12):
                server.change_photos(
                    encounter, slice(index, index + 1), answer={"decision": "new", "identity": f"n{index}"}
                )
            child = psutil.Process(process.pid)
            assert {connection.laddr.ip for connection in child.net_connections()} == {"127.0.0.1"}
            assert sys.platform != "linux" or not any("libtorch" in region.path for region in child.memory_maps())
        finally:
            process.kill()
            server.client.close()
    server.start()
    assert server.get_encounter("burst")["identities"] == [f"n{index}" for index in range(12)]
