VENV ?= .venv
EXTRAS ?= dev,imas,baselines,mdsplus
PYTHON ?= python$(shell cat .python-version)
BIN := $(VENV)/bin

# pyrokinetics and TORAX pin versions of NumPy and h5py that have no wheels for this project's Python.
TRANSPORT_PYTHON ?= python3.11

.PHONY: demo test test-transport-codes lint

demo: $(VENV)/.installed
	$(BIN)/tfp-profiles simulate --frames=100 --shot_length=100 --tokamak --seed=3 --output=demo/shot.h5 --overwrite
	$(BIN)/tfp-profiles fit demo/shot.h5 --output=demo/fit.h5 --plot=demo/fit.png --overwrite

test: $(VENV)/.installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist=loadfile $(TESTS)

test-transport-codes: $(VENV)/.installed .venv-pyrokinetics/.installed .venv-torax/.installed
	TFP_PROFILES_PYROKINETICS_PYTHON=$(abspath .venv-pyrokinetics)/bin/python \
	TFP_PROFILES_TORAX_PYTHON=$(abspath .venv-torax)/bin/python \
	$(BIN)/pytest -q tests/formats/writers/test_transport_codes.py

.venv-pyrokinetics/.installed .venv-torax/.installed: .venv-%/.installed:
	$(TRANSPORT_PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q --only-binary=numpy,scipy,h5py $*
	touch $@

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e '.[$(EXTRAS)]'
	$(BIN)/pip install -q --no-deps gpflow
	touch $@
