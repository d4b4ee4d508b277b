# docs/architecture.md describes the targets and their variables, as in `make reproduce TRACES=traces/quick`.
PYTHON ?= python3

# The variables that each target reads. Any other on the command line, such as a misspelt one, is an error.
# One that is POSITIONAL comes last.
FOR_reproduce = TRACES PARAMS JOBS DECIMAL ENCODING COLUMNS
FOR_validate = PARAMS JOBS
FOR_job = TARGET FEATURES JOB AT DEADLINE PRICE PRICES NODES DECIMAL ENCODING COLUMNS RUNS
FOR_check = JOBS
FOR_measure = SETTING OUT SEED CLOCK_GHZ ON HISTORY JOB CAMPAIGN
FOR_cluster = NODES
FOR_test = ARGS
FOR_test-slow = ARGS
FOR_test-all = ARGS
FOR_lab = ARGS
FOR_site = JOBS
FOR_notebooks = WORK $(FOR_reproduce)
KNOWN := $(sort PYTHON $(foreach goal,$(MAKECMDGOALS),$(FOR_$(goal))))
GIVEN := $(foreach name,$(.VARIABLES),$(if $(findstring command line,$(origin $(name))),$(name)))
UNKNOWN := $(filter-out $(KNOWN),$(GIVEN))
$(if $(UNKNOWN),$(error Unknown variable $(UNKNOWN) for this target. Choose from: $(KNOWN)))

# A shell's own COLUMNS is the width of its terminal.
COLUMNS =

# The user's text goes into the environment, unexpanded. A recipe names it only as "$REPRO_NAME", in quotes, so no
# shell reads it as code.
PASSED = $(sort $(FOR_notebooks) $(FOR_job) $(FOR_measure))
$(foreach name,$(PASSED),$(eval export REPRO_$(name) := $$(value $(name))))
unexport $(PASSED)
MAKEOVERRIDES =

# A variable becomes the flag of its name, as CLOCK_GHZ does --clock-ghz. These four are the exceptions.
FLAG_AT = grid
FLAG_HISTORY = job-history
POSITIONAL = RUNS CAMPAIGN
flag = --$(or $(FLAG_$1),$(shell echo $1 | tr '[:upper:]_' '[:lower:]-'))
argument = $(if $(filter $1,$(POSITIONAL)),-- ,$(call flag,$1)=)"$$REPRO_$1"
ARGUMENTS = $(strip $(foreach name,$(FOR_$@),$(if $(REPRO_$(name)),$(call argument,$(name)))))
# The same example as in notebooks/your_job.ipynb.
EXAMPLE_JOB = data/uchampion/runs.csv --job terasort --features input_mb,cores,cpu_model,compress \
	--grid input_mb=40 --deadline 3 --price 0.05 --nodes cores

PY = .venv/bin/python
# With exec, a signal to make reaches the command itself.
REPRO = exec $(PY) -m repro
READY = .venv/ready
DEV = .venv/ready-dev
SPARK = .venv/ready-spark
INSTALL = $(PY) -m pip install --quiet --disable-pip-version-check
QUICK_TESTS = $(PY) -m pytest -n auto -m "not hadoop and not notebook and not slow" $(ARGS)
# The tests of one file share a cluster, so they stay in one process.
SLOW_TESTS = $(PY) -m pytest -n 2 --dist loadfile -m "hadoop or notebook or slow" $(ARGS)
MAKEFLAGS += --no-builtin-rules --no-print-directory
.PHONY: help setup reproduce job validate benchmark check measure cluster lint lab lessons site clean notebooks
.PHONY: test test-slow test-all

help:
	@echo "make reproduce   regenerate figures/ from data/, and print the verdicts  [TRACES=folder|table PARAMS='seed=1']"
	@echo "make measure     measure fresh traces; needs a JDK and Maven  [CAMPAIGN=cpu_usage|cpus|... SETTING=full|quick]"
	@echo "make cluster     run a real Hadoop cluster on 127.0.0.1 until Ctrl-C; needs a JDK and Maven  [NODES=2]"
	@echo "make job         report on your own job  [RUNS=file TARGET=column FEATURES=a,b DEADLINE=2h PRICES=file]"
	@echo "make validate    test the models on public data from real clusters; downloads it once"
	@echo "make benchmark   time the default model, the log readers, a replay, a fleet and make reproduce against their baselines"
	@echo "make lab         open the lessons and the other notebooks in JupyterLab"
	@echo "make lessons     make the students' copies from notebooks/lessons/solutions/"
	@echo "make site        build the results, the docs and the executed notebooks into build/site/"
	@echo "make test        run the quick tests; needs no Java  [ARGS='-k metrics']"
	@echo "make test-slow   run the other tests: Hadoop, Spark, whole notebooks and long sweeps  [ARGS]"
	@echo "make test-all    run both sets; downloads Spark, which is 450 MB  [ARGS]"
	@echo "make check       fail if figures/ or the README differs from a fresh run"
	@echo "make lint        run ruff, mypy and import-linter"
	@echo "make clean       remove build/"

setup: $(READY)

$(READY): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Error: this needs Python 3.11 or newer. Name one, as in: make setup PYTHON=python3.12" >&2; exit 1; }
	@echo "Installing the locked packages into .venv." >&2
	@$(PYTHON) -m venv .venv
	@$(INSTALL) --requirement requirements.lock >&2
	@$(INSTALL) --no-deps --editable . >&2
	@touch $@

$(DEV): requirements-dev.lock $(READY)
	@echo "Installing the tools for tests and the site into .venv." >&2
	@$(INSTALL) --requirement requirements-dev.lock >&2
	@touch $@

# Spark is about 450 MB, so only the slow tests install it.
$(SPARK): requirements-spark.lock $(DEV)
	@echo "Installing Spark into .venv." >&2
	@$(INSTALL) --requirement requirements-spark.lock >&2
	@touch $@

reproduce: $(READY)
	@$(REPRO) reproduce $(ARGUMENTS)

notebooks: $(READY)
	@$(REPRO) reproduce --notebooks-only $(ARGUMENTS)

validate: $(DEV)
	@exec $(PY) -m benchmarks.validation $(ARGUMENTS)

job: $(READY)
	$(if $(ARGUMENTS),$(if $(REPRO_RUNS),,$(error Name your runs too, as in: make job RUNS=runs.csv TARGET=runtime_s)))
	@$(REPRO) report --out build/job/report.html --notebook build/job/your_job.ipynb $(or $(ARGUMENTS),$(EXAMPLE_JOB))

benchmark: $(READY)
	@$(PY) benchmarks/fit.py
	@$(PY) benchmarks/logs.py
	@$(PY) benchmarks/replay.py
	@$(PY) benchmarks/review.py
	@$(PY) benchmarks/fleet.py
	@$(PY) benchmarks/reproduce.py

check: $(READY)
	@$(REPRO) check $(ARGUMENTS)

measure: $(READY)
	@$(REPRO) campaign $(ARGUMENTS)

cluster: $(READY)
	@$(REPRO) cluster $(ARGUMENTS)

test: $(DEV)
	$(QUICK_TESTS)

test-slow: $(SPARK)
	$(SLOW_TESTS)

# pytest exits with 5 when it selects no test. ARGS may leave one of the two sets empty, but not both.
test-all: $(SPARK)
	@$(QUICK_TESTS); quick=$$?; \
	$(SLOW_TESTS); slow=$$?; \
	case "$$quick $$slow" in "0 0" | "0 5" | "5 0") ;; *) exit 1 ;; esac

lint: $(DEV)
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	.venv/bin/lint-imports

lab: $(READY)
	$(PY) -m jupyterlab --LabApp.default_url=/lab/tree/notebooks/start.ipynb $(ARGS)

lessons: $(READY)
	@$(PY) -m tools.lessons

site: $(DEV)
	@$(REPRO) reproduce $(ARGUMENTS) >/dev/null
	@$(PY) -m tools.site

clean:
	rm -rf build
