"""The package's start-up, its run notebooks and its wheel."""

import sys
import zipfile
from dataclasses import fields

import papermill
import pytest
from support import BIN_DIRECTORY, REPOSITORY_ROOT, read_json, run_command, slow

from wildnb.pipeline.adafreq import AdaFreqOptions
from wildnb.pipeline.config import PipelineConfig
from wildnb.utils.io import hash_source_code

STAGE_NAMES = ["cache", "mine", "finetune", "evaluate"]


@pytest.mark.parametrize(
    "arguments", ["--help", "check", "mine plan", "mine submit --dry-run", "status", "adafreq sweep --dry-run --out x"]
)
def test_quick_commands_do_not_import_torch(arguments, dataset_directory):
    dataset = ["--dataset", dataset_directory] if arguments.startswith(("check", "mine", "adafreq")) else []
    device = ["--device", "cpu"] if arguments.startswith(("mine", "adafreq")) else []
    imported = run_command(
        sys.executable, "-X", "importtime", BIN_DIRECTORY / "wildnb", *arguments.split(), *dataset, *device
    )
    assert " click\n" in imported and " torch\n" not in imported


def test_the_default_model_imports_no_large_library_but_torch():
    modules = "catalogue.catalogue", "retrieval.localization", "retrieval.orientation", "models.patch", "models.texture"
    script = f"import sys, {', '.join(f'wildnb.{name}' for name in modules)}; print(*sys.modules)"
    imported = set(run_command(sys.executable, "-c", script).split())
    assert "torch" in imported and not imported & {"timm", "torchvision", "kornia", "scipy", "matplotlib", "sympy"}


@pytest.mark.parametrize("stage", [*STAGE_NAMES, "adafreq_train"])
def test_run_notebooks_declare_every_option(stage):
    declared = papermill.inspect_notebook(f"{REPOSITORY_ROOT}/nbs/runs/{stage}.ipynb")
    assert {field.name for field in fields(PipelineConfig if stage in STAGE_NAMES else AdaFreqOptions)} <= set(declared)


@slow
@pytest.mark.usefixtures("shared_features")
def test_every_run_notebook_works_with_plain_papermill(dataset_directory, tmp_path):
    data, embedding = {"dataset": dataset_directory}, {"out": "embedding"}
    runs = dict.fromkeys(STAGE_NAMES, data | {"backend": "patch", "steps": 2}) | {"results": data}
    runs |= {"identify": data | {"queries": dataset_directory, "steps": 2, "out": "identified"}}
    runs |= {"adafreq_train": data | embedding | {"size": 28, "steps": 1}}
    runs |= {"adafreq_evaluate": data | embedding, "adafreq_results": embedding}
    assert set(runs) == {path.stem for path in REPOSITORY_ROOT.glob("nbs/runs/*.ipynb")}
    for name, parameters in runs.items():
        arguments = [argument for pair in parameters.items() for argument in ("-p", *pair)]
        run_command(
            BIN_DIRECTORY / "papermill", REPOSITORY_ROOT / f"nbs/runs/{name}.ipynb", f"{name}.ipynb", *arguments
        )
    assert read_json(tmp_path / "embedding/metrics.json")["adapted"]["queries"] == 6
    assert read_json(tmp_path / "metrics.json")["adapted"]["queries"] == 8
    assert read_json(tmp_path / "identified/accuracy.json")["encounters"] == 8
    assert "image/png" in (tmp_path / "mine.ipynb").read_text()

    arguments = [
        REPOSITORY_ROOT / "nbs/runs/cache.ipynb",
        "out.ipynb",
        "-p",
        "dataset",
        dataset_directory,
        "-p",
        "bakend",
        "xfeat",
    ]
    assert "Did you mean 'backend'" in run_command(BIN_DIRECTORY / "papermill", *arguments, status=1)


def test_the_wheel_has_the_checkouts_identity_and_submits_its_own_scripts(dataset_directory, tmp_path):
    run_command(
        sys.executable, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "-q", REPOSITORY_ROOT
    )
    (wheel,) = tmp_path.glob("wildnb-*.whl")
    zipfile.ZipFile(wheel).extractall(installed := tmp_path / "installed")

    script = "from wildnb.utils.io import *; print(hash_source_code())"
    assert run_command(sys.executable, "-c", script, PYTHONPATH=installed).strip() == hash_source_code()
    output = run_command(
        BIN_DIRECTORY / "wildnb", "mine", "submit", "--dry-run", "--dataset", dataset_directory, PYTHONPATH=installed
    )
    assert f"{installed}/wildnb/_resources/slurm/job.sbatch" in output
