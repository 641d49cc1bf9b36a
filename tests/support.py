"""Helpers for testing the installed package from outside."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from wildnb.data.demo import draw_animal

REPOSITORY_ROOT = Path(__file__).parents[1]
BIN_DIRECTORY = Path(sys.executable).parent
IDENTITIES = ["007", "7", "=1+1", "</script><img src=x onerror=alert(1)>", "../x", "Léa", "NA", "$(x)", 'a,"b', "Rex"]
slow = pytest.mark.skipif(not os.environ.get("WILDNB_TEST_EVERYTHING"), reason="it is slow, and left to CI")


def write_frame(path, animal, angle=1, time=None, change=lambda image: image):
    "Write a frame of the first encounter of the generated `animal`, with a location tag, and return `path`."
    tags = Image.Exif()
    tags.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSAreaInformation] = b"the secret waterhole"
    if time:
        tags.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2024:03:13 {time}"
    path.parent.mkdir(parents=True, exist_ok=True)
    image = draw_animal(animal, 0)[0].rotate(angle, Image.Resampling.BICUBIC, fillcolor="olive")
    change(image).save(path, exif=tags, quality=90)
    return path


def require(condition, reason):
    "Skip the test unless `condition` holds. With WILDNB_TEST_EVERYTHING, fail it instead."
    if not condition:
        (pytest.fail if os.environ.get("WILDNB_TEST_EVERYTHING") else pytest.skip)(reason)


def run_command(*arguments, status=0, **environment):
    "Run a program, check its exit `status`, and return its stdout and stderr."
    variables = os.environ | {name: str(value) for name, value in environment.items()}
    process = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, env=variables, timeout=900)
    assert process.returncode == status, process.stdout + process.stderr
    assert "nanobind: leaked" not in process.stderr
    return process.stdout + process.stderr


def run_wildnb(*arguments, **environment):
    return run_command(BIN_DIRECTORY / "wildnb", *arguments, **environment)


def get_error_message(*arguments):
    "Run wildnb, check that it exits with status 2 and no traceback, and return its output."
    message = run_wildnb(*arguments, status=2)
    assert "Traceback" not in message
    return message


def read_json(path):
    return json.loads(Path(path).read_text())


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {seconds} s"
        time.sleep(0.1)
    return result


def read_published_indices(home):
    "Return the content of each published index, by split."
    return {path.name.split("_")[1]: read_json(path) for path in home.glob("mining-outputs/**/*_combined.json")}


def read_trained_weights(home):
    "Return the bytes of each tensor of the only adapted model."
    from safetensors.numpy import load_file

    (path,) = home.glob("models/*/model.safetensors")
    return {name: array.tobytes() for name, array in load_file(path).items()}
