# Every target sets up what it needs in .venv. On a cluster, keep the site's MPI with `make test MPI=`.
PYTHON ?= python3
MPI ?= mpich,

.PHONY: demo test lint bench

demo: .venv/.installed
	.venv/bin/remcmpi demo

# Two workers fill two cores, so neither threads nor waiting ranks may spin.
test: .venv/.installed-dev
	OMP_NUM_THREADS=1 MPIR_CVAR_ENABLE_HEAVY_YIELD=1 .venv/bin/pytest -n 2 --dist loadfile

lint: .venv/.installed-dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# The peers are many and large, so they get an environment of their own. A missed target stops no later script.
BENCHMARKS = gradient conformers ubiquitin efficiency round_trips latency samplers estimators integrator images
bench: .venv-bench/.installed
	@missed=0; for name in $(BENCHMARKS); do .venv-bench/bin/python benchmarks/$$name.py || missed=1; done; exit $$missed

.venv/bin/python .venv-bench/bin/python:
	$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 14) and 'remcmpi needs Python 3.14 or newer: set PYTHON')"
	$(PYTHON) -m venv $(dir $(@D))

.venv/.installed: pyproject.toml | .venv/bin/python
	.venv/bin/pip install --quiet -e ".$(if $(MPI),[mpich])"
	touch $@

.venv/.installed-dev: pyproject.toml | .venv/bin/python
	.venv/bin/pip install --quiet -e ".[$(MPI)dev]"
	touch $@ .venv/.installed

.venv-bench/.installed: pyproject.toml | .venv-bench/bin/python
	.venv-bench/bin/pip install --quiet -e ".[$(MPI)bench]"
	touch $@
