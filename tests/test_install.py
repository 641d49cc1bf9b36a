"""The package as users install it: in a new environment, away from the checkout."""

import os
import shutil
import sys
import sysconfig
import venv
from pathlib import Path

import pandas as pd
import pytest
from support import BIN_DIRECTORY, REPOSITORY_ROOT, read_json, read_published_indices, require, run_command, wait_until

# Removes what Windows lacks.
SITE_CUSTOMIZE = """
import os, zmq
def raise_not_implemented(*_, **__):
    raise NotImplementedError("not on this system")
os.fork = os.symlink = raise_not_implemented
zmq.has = lambda _: False
"""


def build_wheel(directory):
    run_command(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-q",
        "-w",
        directory,
        REPOSITORY_ROOT,
    )
    return next(directory.glob("wildnb-*.whl"))


def create_git_url(directory):
    shutil.copytree(
        REPOSITORY_ROOT, directory, ignore=shutil.ignore_patterns(".*", "_docs", "_proc", "demo", "__pycache__")
    )
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run_command("git", "-C", directory, "-c", "user.name=test", "-c", "user.email=test@example.org", *arguments)
    return f"git+{directory.as_uri()}"


def create_environment(directory):
    "Create a virtual environment that links only to this one's PyTorch and GPU libraries, and return its bin/."
    venv.create(directory, with_pip=True)
    packages = next(directory.glob("lib/*/site-packages"))
    for path in Path(sysconfig.get_path("purelib")).iterdir():
        if path.name.startswith(("torch", "functorch", "nvidia", "triton", "cuda")):
            (packages / path.name).symlink_to(path)
    return directory / "bin"


@pytest.mark.parametrize("build_source", [build_wheel, create_git_url])
def test_an_installed_copy_works_offline(
    build_source, dataset_directory, home, monkeypatch, tmp_path, tmp_path_factory
):
    require(os.environ.get("WILDNB_TEST_INSTALL"), "WILDNB_TEST_INSTALL does not allow pip to download")
    require(cluster := os.environ.get("WILDNB_TEST_SLURM"), "WILDNB_TEST_SLURM names no test cluster")
    bin_directory = create_environment(tmp_path / "new")
    pip_install = [bin_directory / "pip", "install", "--no-compile"]
    uv_install = [BIN_DIRECTORY / "uv", "pip", "install", "--python", bin_directory / "python"]
    run_command(*(pip_install if build_source is build_wheel else uv_install), "-q", build_source(tmp_path / "source"))
    assert str(tmp_path) in run_command(bin_directory / "python", "-c", "import wildnb; print(wildnb.__file__)")

    monkeypatch.setenv("WILDNB_WEIGHTS", str(tmp_path / "weights"))
    run_command(executable := bin_directory / "wildnb", "download")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "no hub"))

    (tmp_path / "sitecustomize.py").write_text(SITE_CUSTOMIZE)
    # The second installation, and in CI the first guide, then need not train the same model.
    shared_home = Path(os.environ.get("WILDNB_TEST_DEMO_HOME") or tmp_path_factory.getbasetemp() / "demo home")
    shutil.rmtree(shared_home / "runs", ignore_errors=True)
    environment = {"PYTHONPATH": tmp_path, "PATH": bin_directory, "WILDNB_HOME": shared_home}
    assert "Stage 4 of 4" in run_command(executable, "demo", **environment)
    metrics = read_json("demo/metrics.json")
    assert Path(metrics["checkpoint"]).is_file() and metrics["adapted"]["top1"] > 0.9
    assert read_json("demo/identified/accuracy.json")["known_right"] > 0.8
    query_path = dataset_directory / "photos/animal-01-5.jpg"
    arguments = ["--catalogue", "demo/generated-animals", "--steps", 10, "--queries", query_path, "--out", "who"]
    run_command(executable, "identify", *arguments, **environment)
    assert len(pd.read_csv("who/matches.csv")) == 20

    for step in ("view", "cache", "submit"):
        output = run_command(executable, "mine", step, "--dataset", dataset_directory, SLURM_CONF=cluster)
    assert output.count("Submitted") == 3 and wait_until(lambda: read_published_indices(home).get("test"), 600)
