PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-system test-cluster

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# Datumaro checks the files that `convert` writes. It gets an environment of its own, as a user's would be.
.venv-datumaro/.installed:
	$(PYTHON) -m venv .venv-datumaro
	.venv-datumaro/bin/pip install --quiet "datumaro==1.13.12"
	touch $@

# So does Label Studio, for the test of two rounds of labelling. It imports few of its files, so none is compiled.
.venv-label-studio/.installed:
	$(PYTHON) -m venv .venv-label-studio
	.venv-label-studio/bin/pip install --quiet --no-compile "label-studio==1.23.2"
	touch $@

demo: .venv/.installed
	$(BIN)/komatrain demo --out demo --overwrite

# Needs libarchive, which macOS and most Linux systems have (Debian: libarchive13).
test: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# Needs Chromium, Node with npm, and Tesseract. Installs the TFLite extra, which is about 1 GB.
test-system: .venv/.installed .venv-datumaro/.installed .venv-label-studio/.installed
	$(BIN)/pip install --quiet --editable ".[dev,tflite]"
	$(BIN)/pytest -m system

# Needs root, and Debian's slurmctld, slurmd, slurm-client, munge and iproute2.
test-cluster: .venv/.installed
	$(BIN)/pytest -m cluster
