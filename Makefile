PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(shell find native -name '*.[ch]')
SHARED_WITH_C := $(addprefix fhelium_trace/,data/layout.py runtime/core_thresholds.py runtime/environment.py)
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal
export PYTHON
# The tests start thousands of interpreters, and each would compile what it imports.
unexport PYTHONDONTWRITEBYTECODE

# What `make sanitize` runs, on the native recorder only: files in tests/, or single tests of them.
# None may fork beside a running thread: the child can hang on a lock in the sanitizer's malloc.
RECORDER_TESTS := unit/test_decorators.py unit/test_device.py unit/test_history.py
RECORDER_TESTS += unit/test_nesting.py unit/test_exact.py unit/test_auto.py unit/test_attribution.py
RECORDER_TESTS += unit/test_lines.py unit/test_savings.py unit/test_slow_calls.py unit/test_no_sync.py
RECORDER_TESTS += unit/test_tight_loops.py unit/test_steps.py integration/test_races.py
CHURN_TEST := integration/test_profile_faults.py::test_threads_frames_and_code_that_come_and_go_crash_nothing
ADDRESS_TESTS := $(RECORDER_TESTS) unit/test_histograms.py unit/test_options.py
ADDRESS_TESTS += unit/test_activity_verdicts.py unit/test_auto_control.py integration/test_core.py
ADDRESS_TESTS += unit/test_replay.py unit/test_profile_on_gpu.py $(CHURN_TEST)
ADDRESS_TESTS += integration/test_properties.py::test_any_program_is_counted_as_the_model_counts_it
NVTX_TEST := integration/test_nvtx.py::test_threads_count_exactly
ADDRESS_TESTS += $(NVTX_TEST) integration/test_nvtx.py::test_mistakes_lose_no_other_range
THREAD_TESTS := integration/test_races.py integration/test_core.py $(CHURN_TEST) $(NVTX_TEST)
FREE_THREADED_TESTS := $(RECORDER_TESTS) integration/test_threads.py unit/test_targets.py
FREE_THREADED_TESTS += integration/test_profile.py $(CHURN_TEST)
IN_PLACE_TESTS := unit/test_targets.py unit/test_decorators.py integration/test_compile.py
IN_PLACE_TESTS += integration/test_instrument.py integration/test_run.py integration/test_deep.py
IN_PLACE_TESTS += integration/test_transparency.py integration/test_frames.py
IN_PLACE_TESTS += integration/test_profile_faults.py

.PHONY: demo test quick gpu lint sanitize free-threaded newer-python without-torch

demo: $(VENV)/installed
	$(BIN)/python examples/gemm_offload.py

# Bytecode is written first: a test's program with a limit on file size would leave it cut short.
test: $(VENV)/installed
	$(BIN)/python -m compileall -q fhelium_trace
	$(BIN)/python -m pytest -m "not gpu" $(PARALLEL)

quick: $(VENV)/installed
	$(BIN)/python -m pytest tests/unit -m "not slow" $(PARALLEL)

# It needs CuPy, JAX, Triton, torchvision and transformers, so it uses PYTHON's own packages.
gpu:
	$(PYTHON) setup.py --quiet build_ext --inplace
	PYTHONPATH="$(CURDIR)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON) benchmarks/gpu_checks.py $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(NATIVE) tests/support/*/*.[ch]
	$(BIN)/mypy

sanitize: $(VENV)/installed
	.ci/sanitize $(BIN)/python address,undefined $(ADDRESS_TESTS:%=tests/%)
	.ci/sanitize $(BIN)/python thread $(THREAD_TESTS:%=tests/%)

free-threaded:
	.ci/free-threaded $(FREE_THREADED_TESTS:%=tests/%)

newer-python:
	.ci/newer-python $(IN_PLACE_TESTS:%=tests/%)

without-torch:
	.ci/without-torch

$(VENV)/installed: pyproject.toml setup.py constraints.txt $(NATIVE) $(SHARED_WITH_C)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	CC="'$(CURDIR)/.ci/cached' $(CC)" \
	    $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
