export RASA_TELEMETRY_ENABLED ?= false
export SQLALCHEMY_SILENCE_UBER_WARNING ?= 1
# Without cached bytecode, each start of Rasa compiles TensorFlow again.
unexport PYTHONDONTWRITEBYTECODE
INSTALL = -m pip install --disable-pip-version-check --quiet --constraint constraints.txt
# These need no torch, so they run a second time on Rasa's older SQLAlchemy, numpy and onnxruntime.
ALSO_BESIDE_RASA = $(addprefix beside-rasa/,db agent corpora project core stored cli/test_audit.py)
# Each of those is a job of its own, and so is the longest test, so that both cores finish together.
STOCK_RASA = tests/components/test_stock_project.py

.PHONY: chat rasa-demo benchmark test lint tiny-bundles default-bundle pytest pytest-rasa pytest-stock-rasa $(ALSO_BESIDE_RASA)

chat: .venv/.chat
	@.venv/bin/dialogx export --if-missing
	@.venv/bin/dialogx chat

rasa-demo: .venv/.chat .venv-rasa/.rasa
	@.venv/bin/dialogx export --if-missing
	cd examples/assistant && ../../.venv-rasa/bin/rasa train --quiet
	cd examples/assistant && ../../.venv-rasa/bin/rasa shell --quiet --interface 127.0.0.1 --conversation-id me

# make benchmark ARGS="DATA --plot docs/performance.png"; see docs/performance.md.
benchmark: .venv/.bench
	.venv/bin/python -m benchmarks.speed $(ARGS)

lint: .venv/.test
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Two jobs at a time. The bundles come before the tests, since Rasa's environment has no torch.
test: .venv/.test .venv-rasa/.rasa
	set -e; export DIALOGX_TEST_BUNDLES=$$(mktemp -d); trap 'rm -rf "$$DIALOGX_TEST_BUNDLES"' EXIT; \
	export DIALOGX_CACHE=$$DIALOGX_TEST_BUNDLES/cache OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1; \
	$(MAKE) --no-print-directory --jobs=2 default-bundle lint tiny-bundles; \
	$(MAKE) --no-print-directory --keep-going --jobs=2 pytest-rasa pytest pytest-stock-rasa $(ALSO_BESIDE_RASA)

tiny-bundles:
	.venv/bin/python -m tests.tiny "$$DIALOGX_TEST_BUNDLES" >/dev/null

default-bundle:
	.venv/bin/dialogx export "$$DIALOGX_TEST_BUNDLES/default"

pytest:
	.venv/bin/pytest

pytest-rasa:
	.venv-rasa/bin/pytest --disable-warnings tests/components --ignore $(STOCK_RASA)

pytest-stock-rasa:
	.venv-rasa/bin/pytest --disable-warnings $(STOCK_RASA)

$(ALSO_BESIDE_RASA): beside-rasa/%:
	.venv-rasa/bin/pytest --disable-warnings tests/$*

.venv/bin/python:
	python=$$(scripts/find-python 3.11 3.12 3.13 3.10) && "$$python" -m venv .venv

.venv/.chat: pyproject.toml constraints.txt | .venv/bin/python
	@echo "Installing dialogx into .venv; the first time takes a few minutes." >&2
	@.venv/bin/python $(INSTALL) --editable '.[export]'
	@touch $@

# uv resolves these, and Rasa's pins, in seconds; pip takes minutes.
.venv/bin/uv: | .venv/.chat
	.venv/bin/python $(INSTALL) uv

.venv/.test: .venv/.chat | .venv/bin/uv
	.venv/bin/uv pip install --quiet --python .venv --constraint constraints.txt --editable '.[export,eval,postgres,ray,dev]'
	@touch $@

# llama.cpp is compiled for this machine. onnxruntime-genai asks for the wheel that clashes with ours.
.venv/.bench: .venv/.chat
	CMAKE_ARGS=-DGGML_NATIVE=ON .venv/bin/python $(INSTALL) --no-binary llama-cpp-python --editable '.[export,bench]'
	.venv/bin/python $(INSTALL) --no-deps onnxruntime-genai
	@touch $@

.venv-rasa/.rasa: .venv/.chat | .venv/bin/uv
	python=$$(scripts/find-python 3.10) && "$$python" -m venv .venv-rasa
	.venv/bin/uv pip install --quiet --python .venv-rasa --editable '.[rasa,postgres]' pytest hypothesis
	@touch $@
