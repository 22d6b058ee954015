PYTHON ?= python3
PORT ?= 8000
BUILDER ?= docker
COMPOSE ?= docker compose
BIN := .venv/bin
PROVIDER := tests/service/identity/provider
ON_SQLITE = CSSVM_TEST_POSTGRES_URL=
# The tests create and drop databases of their own on this server.
ON_POSTGRESQL = CSSVM_TEST_POSTGRES_URL="$${CSSVM_TEST_POSTGRES_URL:-postgresql://postgres@127.0.0.1:5432/postgres}"

.PHONY: demo install test test-provider test-slow test-postgres test-faults test-browser test-install test-image test-ci test-all lint format pin lock

demo: .venv/runtime.stamp
	$(BIN)/cssvm demo --port $(PORT)

install: .venv/runtime.stamp

test: .venv/dev.stamp
	$(BIN)/pytest -q -n 2

test-slow: .venv/dev.stamp test-provider
	$(BIN)/pytest -q -n 2 -m slow

test-postgres: .venv/dev.stamp
	$(ON_POSTGRESQL) $(BIN)/pytest -q -n 3 -m postgres tests/service

# Most of these also run on a PostgreSQL cluster of their own.
test-faults: .venv/dev.stamp
	$(BIN)/pytest -q -n 2 -m faults

# Needs Chromium on the PATH, or its path in CSSVM_TEST_CHROMIUM.
test-browser: .venv/dev.stamp test-provider
	$(BIN)/pytest -q -n 2 -m browser

test-install: .venv/dev.stamp
	$(BIN)/pytest -q -m install tests/test_install.py

# BUILDER may also be podman or buildah. BASE names another base image than the Dockerfile's.
test-image: .venv/dev.stamp
	BUILDAH_LAYERS=true $(BUILDER) build $(if $(BASE),--build-arg BASE=$(BASE)) --tag localhost/cssvm-test .
	$(ON_POSTGRESQL) CSSVM_TEST_BUILDER="$(BUILDER)" CSSVM_TEST_COMPOSE="$(COMPOSE)" \
		$(BIN)/pytest -q -m image tests/service/image

# The long tests that .ci/run keeps, and then PostgreSQL. They often wait, so three share two cores.
test-ci: .venv/dev.stamp test-provider
	$(ON_SQLITE) $(BIN)/pytest -q -n 3 -m ci
	$(ON_POSTGRESQL) $(BIN)/pytest -q -n 3 -m "ci_postgres or (postgres and not slow and not browser)" tests/service

test-all: .venv/dev.stamp test-provider
	$(ON_SQLITE) $(BIN)/pytest -q -n 3 -m "not image"
	$(MAKE) test-postgres

# Installs the OpenID Connect provider that the tests of signing in use. Needs Node.js 18 and npm.
test-provider: $(PROVIDER)/node_modules/.package-lock.json

lint: .venv/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev.stamp
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

# Adds new routes, fields, flags and library names to the lists in tests/released.
pin: .venv/dev.stamp
	$(BIN)/python -m tests.released.interfaces

# Needs uv. Pins stay as they are unless pyproject.toml demands otherwise, or LOCK=--upgrade.
COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock:
	$(COMPILE) $(LOCK) pyproject.toml -o requirements.lock
	$(COMPILE) $(LOCK) pyproject.toml --extra dask -c requirements.lock -o requirements-dask.lock
	$(COMPILE) $(LOCK) pyproject.toml --all-extras -c requirements-dask.lock -o requirements-dev.lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "cssvm needs Python 3.11 or later; name one with PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/runtime.stamp: requirements.lock pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv, which takes about a minute."
	$(BIN)/pip install --quiet -r requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	@touch $@

.venv/dev.stamp: requirements-dev.lock .venv/runtime.stamp
	$(BIN)/pip install --quiet -r requirements-dev.lock
	@touch $@

$(PROVIDER)/node_modules/.package-lock.json: $(PROVIDER)/package-lock.json
	cd $(PROVIDER) && npm ci --ignore-scripts --no-audit --no-fund
