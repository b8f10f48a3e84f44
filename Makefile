PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALL := "$(BIN)/pip" install --quiet --disable-pip-version-check --editable
# Runs a command beside a private Docker engine, where this host can start one.
WITH_ENGINE := PATH="$(BIN):$(CURDIR)/.cache/harbor/bin:$$PATH" "$(BIN)/python" -m tests.engine
# tests/conftest.py forms the groups and puts the longest first, so xdist must keep that order.
PYTEST := pytest --dist loadgroup --no-loadscope-reorder --durations 40
# Otherwise each import of NumPy starts threads that spin, and nothing here has work for them.
export OPENBLAS_NUM_THREADS := 1
# The tests start Docker's Go programs many thousand times. These spare them the garbage collection and the
# threads of each start, which is a third of their CPU time. The benchmark keeps an engine as users have it.
test test-slow test-hosts: export GOGC := 1000
test test-slow test-hosts: export GOMAXPROCS := 1

.PHONY: demo test test-slow test-hosts lint bench tools guest harbor bytecode images

# The demo suite leaks, so exit status 1 is its right answer.
demo: .venv/installed
	"$(BIN)/audit" demo; test $$? -eq 1

test: tools bytecode
	$(WITH_ENGINE) $(PYTEST) --numprocesses 3 -m "not slow and not hosts" $(ARGS)

# These tests wait much of their time, so it takes four at once to fill two CPUs.
test-slow: tools guest harbor bytecode
	$(WITH_ENGINE) $(PYTEST) --numprocesses 4 -m "slow and not hosts" $(ARGS)

# The floors have an environment of their own. It is installed without bytecode, so the few modules that are
# used may write theirs. An audit uses little of pydantic, PyYAML, pathspec and SciPy, so quick tests that
# use more of them run there too.
test-hosts: tools guest bytecode .venv/floors/installed
	sh tests/engines/setup.sh
	PYTHONDONTWRITEBYTECODE= $(WITH_ENGINE) .venv/floors/bin/pytest --numprocesses 2 tests/floors \
		tests/suites/test_schemas.py tests/suites/test_harbor_folders.py tests/scoring/test_comparison.py \
		-k "not found_on_one_image"
	$(WITH_ENGINE) $(PYTEST) --numprocesses 2 -m hosts --ignore tests/floors $(ARGS)

bench: tools harbor bytecode
	$(WITH_ENGINE) python -m tests.benchmark $(ARGS)

lint: .venv/installed-dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

# As an installed package has it, even where PYTHONDONTWRITEBYTECODE is set.
bytecode: .venv/installed-dev
	"$(BIN)/python" -m compileall -q -x auditor/demo auditor probes reports

# The tests' images are made when the engine first starts, and kept under .cache.
images: tools .venv/installed-dev
	$(WITH_ENGINE) true

tools:
	sh tests/setup.sh

guest: tools
	sh tests/guest/setup.sh

harbor:
	sh tests/harbor/setup.sh

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/installed: .venv/pyvenv.cfg setup.cfg
	$(INSTALL) .
	touch $@

.venv/installed-dev: .venv/pyvenv.cfg setup.cfg
	$(INSTALL) ".[dev,ray,runtime]"
	# It would shuffle every run of pytest, so it lies apart for the one test that wants it.
	"$(BIN)/pip" install --quiet --disable-pip-version-check --no-deps --upgrade --target .venv/shuffling pytest-randomly
	touch $@ .venv/installed

# The lowest versions that setup.cfg allows. They have wheels for the lowest Python that it allows.
.venv/floors/installed: .venv/installed-dev
	"$(BIN)/python" -m venv --clear .venv/floors
	"$(BIN)/python" -m tests.floors.declared > .venv/floors/requirements.txt
	.venv/floors/bin/pip install --quiet --disable-pip-version-check --no-compile \
		--requirement .venv/floors/requirements.txt --editable . hypothesis pytest pytest-xdist
	touch $@
