"""The rules of the package's design, checked on its syntax trees."""

import ast
import inspect
import re

import pytest
from support import REPOSITORY_ROOT

import wildnb

LAYERS = [
    *("utils", "data", "metrics", "ops", "detection", "models", "retrieval", "training", "reporting", "catalogue"),
    *("review", "pipeline", "execution", "benchmarks", "cli", "api"),
]
ENTRY_POINTS = ("cli", "api", "benchmarks", "data.demo")
PACKAGE_DIRECTORY = REPOSITORY_ROOT / "wildnb"
TREES = {
    ".".join(path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts): ast.parse(path.read_text())
    for path in PACKAGE_DIRECTORY.rglob("[!_]*.py")
}


def find_nodes(node_type, include=("",), exclude=()):
    "Return `(module, node)` for each such node in the modules whose names start with `include` and not `exclude`."
    trees = {name: tree for name, tree in TREES.items() if name.startswith(include) and not name.startswith(exclude)}
    assert trees
    return [(name, node) for name, tree in trees.items() for node in ast.walk(tree) if isinstance(node, node_type)]


def list_imports(include=("",)):
    "Return `(module, imported name)` for each import from the package, such as `utils.io.hash_file`."
    imports = []
    for module, node in find_nodes(ast.ImportFrom, include):
        if node.level or node.module.partition(".")[0] == "wildnb":
            parent = module.split(".")[: -node.level] if node.level else []
            parts = [part for part in (node.module or "").split(".") if part not in ("", "wildnb")]
            imports += [(module, ".".join([*parent, *parts, alias.name])) for alias in node.names]
    return imports


def list_called_names(node):
    return {ast.unparse(call.func).rpartition(".")[2] for call in ast.walk(node) if isinstance(call, ast.Call)}


def get_layer_index(name):
    return LAYERS.index(name.partition(".")[0])


def test_a_layer_imports_only_from_earlier_layers():
    assert {name.partition(".")[0] for name in TREES} == set(LAYERS)
    assert not [(module, name) for module, name in list_imports() if get_layer_index(name) > get_layer_index(module)]


def test_notebooks_mirror_the_package():
    assert not [name for name in TREES if not (REPOSITORY_ROOT / f"nbs/{name.replace('.', '/')}.ipynb").exists()]


def test_models_know_no_dataset_and_no_cache_directory():
    layers, forbidden = ("models", "detection"), ("data.dataset", "data.registry", "utils.storage.ArrayStore")
    assert not [(module, name) for module, name in list_imports(layers) if name.startswith(forbidden)]
    assert not [
        module for module, node in find_nodes(ast.Attribute, layers) if node.attr in ("home", "feature_directory")
    ]


def test_only_entry_points_read_settings():
    "Elsewhere, only a public function may, as the default of its parameter `workspace`."
    readers = [
        (module, node.name)
        for module, node in find_nodes(ast.FunctionDef, exclude=(*ENTRY_POINTS, "utils.settings"))
        if "load_workspace" in list_called_names(node)
        and ast.unparse(node).count("load_workspace()") != ast.unparse(node).count("workspace or load_workspace()")
    ]
    assert not readers


def test_execution_knows_only_the_stage_protocol():
    assert not [name for _, name in list_imports(("execution",)) if not name.startswith(("utils", "execution"))]


def test_a_stage_never_runs_another():
    stage_classes = [
        node
        for _, node in find_nodes(ast.ClassDef)
        if node.name.endswith("Stage") and any(getattr(member, "name", "") == "run" for member in node.body)
    ]
    assert len(stage_classes) > 6
    assert not [node.name for node in stage_classes if "run_with_dependencies" in list_called_names(node)]


def test_no_caller_branches_on_the_kind_of_model():
    "A benchmark may, since its peer implements one kind."
    model_classes = {"ReidModel"}
    for _, node in 2 * find_nodes(ast.ClassDef, ("models",)):
        if model_classes & set(map(ast.unparse, node.bases)):
            model_classes.add(node.name)
    model_classes.remove("ReidModel")
    assert len(model_classes) >= 3
    for module, node in find_nodes(ast.Call, exclude=("benchmarks",)):
        if ast.unparse(node.func) in ("isinstance", "issubclass"):
            assert not any(name in ast.unparse(node.args[1]) for name in model_classes), module
    for module, node in find_nodes(ast.Compare, exclude=("benchmarks",)):
        if ast.unparse(node.left).endswith(("spec.name", "training_task")):
            assert "'" not in ast.unparse(node.comparators[0]), (module, ast.unparse(node))


def test_no_threshold_is_an_inline_literal():
    comparisons = [
        (module, ast.unparse(node))
        for module, node in find_nodes(ast.Compare, exclude=("benchmarks", "data.demo"))
        for operand in (node.left, *node.comparators)
        if isinstance(operand, ast.Constant) and isinstance(operand.value, float) and operand.value % 1
    ]
    assert not comparisons


def test_configs_are_frozen():
    for module, node in find_nodes(ast.ClassDef):
        if node.name.endswith("Config"):
            assert "frozen=True" in "".join(map(ast.unparse, node.decorator_list)), (module, node.name)


def test_private_torch_functions_are_in_one_module():
    attributes = [(module, ast.unparse(node)) for module, node in find_nodes(ast.Attribute)]
    assert {module for module, name in attributes if re.match(r"torch\.(ops\.|_[^_])", name)} == {"ops.cpu_kernels"}


@pytest.mark.parametrize("name", wildnb.__all__)
def test_public_names_are_documented_and_have_real_signatures(name):
    value = getattr(wildnb, name)
    assert inspect.getdoc(value) and name in (REPOSITORY_ROOT / "nbs/api.ipynb").read_text().split("default_exp")[0]
    if inspect.isfunction(value) or "__init__" in vars(value):
        parameters = inspect.signature(value).parameters.values()
        assert all(p.annotation is not p.empty and p.kind is not p.VAR_KEYWORD for p in parameters)
