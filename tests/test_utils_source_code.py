"""A user's code is loaded by reference in any process, and an edit to it changes its hash."""

import pickle
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import ModuleType

import pytest

from wildnb.utils import source_code
from wildnb.utils.errors import UserError
from wildnb.utils.source_code import hash_user_code, normalize_reference, resolve_function, resolve_reference

SOURCE = "FACTOR = 2\ndef scale(value):\n    return FACTOR * value\n"


@pytest.fixture(autouse=True)
def source_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (path := tmp_path / "my_scaling.py").write_text(SOURCE)
    yield path
    for name in [name for name in sys.modules if name.startswith(("my_scaling", "my_package"))]:
        del sys.modules[name]


def test_a_normalized_reference_is_independent_of_the_working_directory(source_path):
    expected = f"{source_path}:scale"
    assert normalize_reference("my_scaling.py:scale") == normalize_reference("my_scaling:scale") == expected
    for reference in (expected, "math:sqrt", "__main__:scale", "timm:resnet18", "patch"):
        assert normalize_reference(reference) == reference


def test_a_file_is_imported_again_only_after_an_edit(source_path):
    function, original_hash = resolve_reference("my_scaling.py:scale"), hash_user_code("my_scaling.py:scale")
    assert resolve_reference("my_scaling:scale") is function and hash_user_code(function) == original_hash
    source_path.write_text(SOURCE.replace("2", "3"))
    assert resolve_reference("my_scaling.py:scale")(1) == 3 and hash_user_code("my_scaling.py:scale") != original_hash
    assert hash_user_code(partial(function, 1)) != hash_user_code(partial(function, 2))


def test_a_function_from_a_file_runs_in_a_worker_process():
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert executor.submit(resolve_function("my_scaling.py:scale"), 4).result() == 8


def test_files_with_one_name_and_packages_are_distinguished():
    for directory in ("other", "my_package"):
        Path(directory).mkdir()
    Path("other/my_scaling.py").write_text(SOURCE.replace("2", "5"))
    Path("my_package/__init__.py").write_text("FACTOR = 7")
    Path("my_package/scaling.py").write_text(SOURCE.replace("FACTOR = 2", "from . import FACTOR"))
    for location, expected in [
        ("my_scaling", 2),
        ("other/my_scaling.py", 5),
        ("my_package.scaling", 7),
        ("my_scaling", 2),
    ]:
        assert pickle.loads(pickle.dumps(resolve_reference(f"{location}:scale")))(1) == expected


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        ("missing.py:scale", "Cannot load 'missing.py:scale'.*No such file"),
        ("missing_module:scale", "No module named 'missing_module'"),
        ("my_scaling.py:typo", "has no attribute 'typo'"),
        ("scale", "Write it as module:name"),
        ("my_scaling.py:FACTOR", "is not callable"),
        ("random.py:scale", "would hide the installed module random"),
    ],
)
def test_an_invalid_reference_is_a_user_error(reference, message):
    Path("random.py").write_text(SOURCE)
    with pytest.raises(UserError, match=message):
        resolve_function(reference)


def test_built_in_references_add_no_hash_and_import_no_torch():
    script = (
        "import sys; from wildnb.utils.source_code import hash_user_code; "
        "print(hash_user_code('wildnb.models.patch:PatchMatcher'), hash_user_code(None), 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[] [] False"


@pytest.fixture
def component(source_path, monkeypatch):
    """Return the imported module of a component `example`, whose source file is `source_path`."""
    source = "import dataclasses\nConfig = dataclasses.make_dataclass('Config', ['size'])\nCONFIG = Config(1)"
    source_path.write_text(source)
    exec(source, vars(module := ModuleType("wildnb.my_scaling")))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr(source_code, "PACKAGE_DIRECTORY", source_path.parent)
    monkeypatch.setattr(source_code, "_first_read_sources", {})
    monkeypatch.setitem(source_code.COMPONENT_MODULES, "example", ["my_scaling"])
    monkeypatch.setitem(source_code.BASELINE_HASHES, "example", source_code._hash_sources(source))
    return module


def test_a_module_that_was_written_after_its_import_requires_a_restart(component):
    with pytest.raises(UserError, match="Restart"):
        source_code.hash_modifications("example")


def test_a_replaced_config_and_a_later_edit_are_detected(component, source_path, monkeypatch):
    monkeypatch.setattr(source_code, "_IMPORT_TIME", source_path.stat().st_mtime)
    assert source_code.hash_modifications("example") == []
    component.CONFIG = component.Config(2)
    assert len(source_code.hash_modifications("example")) == 1
    source_path.write_text("SIZE = 3")
    with pytest.raises(UserError, match="Restart"):
        source_code.hash_modifications("example")
