PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
REHEARSAL := .work/rehearsal

.PHONY: repro rehearsal test quick lint bench install lock

# With SCHEDULER=ADDRESS, a dask cluster does the training.
repro: $(INSTALLED)
ifdef SCHEDULER
	$(BIN)/dvc repro prepare
	$(BIN)/opjoule train --scheduler "$(SCHEDULER)"
endif
	$(BIN)/dvc repro

# The energy report that two boards would give, from simulated ones.
rehearsal: $(INSTALLED)
	$(BIN)/dvc repro --quiet freeze
	rm -rf $(REHEARSAL)
	$(BIN)/opjoule measure --rig sim-pi4 --out $(REHEARSAL)/sim-pi4
	$(BIN)/opjoule measure --rig sim-esp32s3 --out $(REHEARSAL)/sim-esp32s3
	$(BIN)/opjoule analyze $(REHEARSAL) --out reports/rehearsal

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# The tests that are not marked slow.
quick: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks

install: $(INSTALLED)

# MLflow's usage reporting has no setting but this variable, so all of .venv gets it.
export NO_TELEMETRY := import os; os.environ.setdefault('MLFLOW_DISABLE_TELEMETRY', 'true')

CHECK_PYTHON := import sys; (3, 11) <= sys.version_info[:2] <= (3, 13) or sys.exit( \
	"The locked packages need Python 3.11 to 3.13. Name one, as in: make PYTHON=python3.12")

# pip compiles bytecode as it installs, which halves every later import of TensorFlow.
$(INSTALLED): requirements.lock pyproject.toml
	@$(PYTHON) -c '$(CHECK_PYTHON)'
	@echo "Installing into .venv, which takes a few minutes."
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-deps --requirement requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	echo "$$NO_TELEMETRY" > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/no_telemetry.pth"
	touch $@

# Needs uv. The lock holds versions only, so it installs from any package index.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
