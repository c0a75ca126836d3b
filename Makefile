PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
# Without uv on PATH, a copy is installed into .venv-uv.
UV := $(or $(shell command -v uv),.venv-uv/bin/uv)
BLENDER_TEST_PACKAGES := .venv/blender-test-packages
BLENDER_CHROOT ?= /var/cache/pettrack/blender
# The system tests need root on Debian or Ubuntu.
CAN_TEST_SYSTEM := $(shell [ "$$(id -u)" = 0 ] && command -v apt-get)
# Packages are installed without bytecode, so every process would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help install demo test test-main test-blender test-system blender system-tools lint lock \
	extension templates bench

help:
	@echo "make demo       install, then generate, train, predict and write demo/report.html"
	@echo "make test       install, then run the tests; as root on Debian, the system tests too"
	@echo "make install    create .venv with every extra"
	@echo "make lint       run ruff and mypy, and build the manual"
	@echo "make lock       write constraints.txt with the latest release of every library"
	@echo "make extension  build the Blender extension into dist/"
	@echo "make templates  write the packaged models' ONNX graphs, after changing a network"
	@echo "make bench      measure speed against BlenderProc, DeepLabCut and a baseline loader"

install: .venv/.installed

.venv-uv/bin/uv:
	@$(PYTHON) -V 2>/dev/null | grep -qF "Python $(PYTHON_VERSION)." || { echo \
		"PetTrack needs Python $(PYTHON_VERSION): put python$(PYTHON_VERSION) or uv on PATH" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv-uv
	.venv-uv/bin/pip install --quiet uv

# A .venv that is unfinished or outdated is replaced, never reused.
.venv/.installed: pyproject.toml constraints.txt .python-version | $(UV)
	@case "$$($(PYTHON) -V 2>/dev/null)" in "" | "Python $(PYTHON_VERSION)."*) ;; *) echo \
		"PetTrack needs Python $(PYTHON_VERSION): run make PYTHON=python$(PYTHON_VERSION)" >&2; exit 1;; esac
	$(UV) venv --quiet --clear --python $(PYTHON) .venv
	$(UV) pip install --quiet --python .venv -c constraints.txt -e '.[all,dev]'
	touch $@

lock: | $(UV)
	{ echo '# The versions that CI tests. `make lock` writes this file.' && \
		$(UV) pip compile --quiet --universal --all-extras --no-header --no-annotate \
		--python-version $(PYTHON_VERSION) pyproject.toml; } > constraints.new
	mv constraints.new constraints.txt

demo: install
	$(BIN)/pettrack demo

test: test-main test-blender $(if $(CAN_TEST_SYSTEM),test-system)

test-main: blender
	$(BIN)/pytest -n logical --maxprocesses 4 --dist loadfile

test-blender: blender
	$(BIN)/python scripts/test-blender.py

test-system: blender system-tools
	PETTRACK_BLENDER_CHROOT="$(BLENDER_CHROOT)" $(BIN)/pytest -m system -n 2 --dist loadfile

# pytest is layered over Blender's environment, which stays as users have it.
blender: install $(if $(CAN_TEST_SYSTEM),system-tools)
	python=$$($(BIN)/pettrack install-blender) && $(UV) pip install --quiet --python "$$python" \
		--target $(BLENDER_TEST_PACKAGES) -c constraints.txt pytest psutil

system-tools:
	scripts/install-system-libraries.sh
	scripts/install-slurm.sh
	scripts/install-blender-chroot.sh "$(BLENDER_CHROOT)"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mkdocs build --quiet

extension: install
	$(BIN)/python scripts/build-extension.py

templates: install
	$(BIN)/python tools/write_onnx_graphs.py

.venv-blenderproc/.installed: benchmarks/install-blenderproc.sh | install
	UV=$(UV) benchmarks/install-blenderproc.sh .venv-blenderproc
	touch $@

.venv-peers/.installed: benchmarks/install-peers.sh | install
	PYTHON=$(BIN)/python benchmarks/install-peers.sh .venv-peers
	touch $@

bench: install .venv-blenderproc/.installed .venv-peers/.installed
	$(BIN)/pettrack install-blender
	$(BIN)/pettrack bench --blenderproc .venv-blenderproc/bin/python --peers .venv-peers/bin/python
