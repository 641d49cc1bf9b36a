# Each target sets up what it needs first.
BIN := .venv/bin
LOCAL_UV := .tools/uv/bin/uv
UV ?= $(or $(shell command -v uv),$(LOCAL_UV))
QUARTO ?= $(or $(shell command -v quarto),micromamba run -p $(CURDIR)/.tools/quarto quarto)

export PATH := $(CURDIR)/$(BIN):$(PATH)
export UV_COMPILE_BYTECODE ?= 1

.PHONY: setup upstream demo test guides lint export docs lab

setup: .venv/.installed

# uv finds or downloads the interpreter in .python-version. Any python3 can install uv.
$(LOCAL_UV):
	python3 -m venv .tools/uv
	.tools/uv/bin/pip install --quiet uv

# An environment of another Python version is replaced. PYTHON selects an interpreter.
.venv/.installed: pyproject.toml .python-version | $(filter $(LOCAL_UV),$(UV))
	$(BIN)/python --version 2>/dev/null | grep -qF "Python $$(cat .python-version)." \
		|| $(UV) venv --quiet --clear --seed $(if $(PYTHON),--python $(PYTHON)) .venv
	$(UV) pip install --quiet --python $(BIN)/python -e '.[dev]'
	touch $@

# LoMa and RDD. Their packages pin dependencies that would break the environment, so those are left out.
upstream: setup
	$(UV) pip install --quiet --python $(BIN)/python -e '.[upstream]'
	$(UV) pip install --quiet --python $(BIN)/python --no-deps lomatch vismatch

demo: setup
	$(BIN)/wildnb demo

test: setup
	OMP_NUM_THREADS=1 $(BIN)/nbdev-test --n-workers 2 --skip-folder-re '^[_.]|guides'
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadgroup

guides: setup
	OMP_NUM_THREADS=1 WILDNB_HOME=$${WILDNB_TEST_DEMO_HOME:-$$(mktemp -d)} $(BIN)/nbdev-test --n-workers 2 nbs/guides

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Write the package afresh from the notebooks.
export: setup
	find wildnb -name '*.py' ! -path 'wildnb/_*' -delete
	$(BIN)/nbdev-export
	$(BIN)/nbdev-clean
	touch .venv/.installed  # nbdev has touched pyproject.toml, and nothing needs installing again

docs: setup
	command -v quarto || test -d .tools/quarto || micromamba create -y -q -p $(CURDIR)/.tools/quarto -c conda-forge quarto
	rm -rf _proc _docs
	$(BIN)/python -c 'from nbdev.serve import proc_nbs; proc_nbs(n_workers=0)'
	cd _proc && $(QUARTO) render --quiet
	mv _proc/_docs _docs
	$(BIN)/pytest -q tests/site_links.py

lab: setup
	$(BIN)/jupyter lab nbs/guides/01_identify.ipynb
