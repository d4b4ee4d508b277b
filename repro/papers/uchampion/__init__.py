"""Pettijohn et al. 2014: U-CHAMPION, which chooses a job's parameters and the CPU model of its VMs.

The names in `__all__` are the public ones: see docs/papers.md. A "cell" is one job at one configuration on
one CPU class. A name that is imported as itself is kept for users' copies of earlier notebooks.
"""

from repro.papers.uchampion.arithmetic import PublishedNumbers, assumed_speeds
from repro.papers.uchampion.class_effects import (
    comparable_cells,
    mean_by_class,
    parameter_effects_pct,
    spread_pct,
)
from repro.papers.uchampion.error_intervals import Errors
from repro.papers.uchampion.estimate_errors import (
    errors_at_other_sizes,
    learning_curve,
    noise_floor_pct,
    predict,
    predict_others_mean,
    predict_rescaled,
    predict_scaled_mean,
    predict_uv,
)
from repro.papers.uchampion.estimates import PROFILED_CLASSES as PROFILED_CLASSES
from repro.papers.uchampion.estimates import fit_aroma as fit_aroma
from repro.papers.uchampion.estimates import (
    fit_blind_baselines,
    fit_job_mean,
    fit_svr,
    fit_uv,
    new_job_cells,
    offline_runs,
    runs_after_profiling,
    svr_formulas,
    training_runs,
)
from repro.papers.uchampion.estimates import fit_blind_svr as fit_blind_svr
from repro.papers.uchampion.method_colours import COLOURS, bars_by_job, class_colours
from repro.papers.uchampion.stopping_problem import StoppingProblem
from repro.papers.uchampion.study_design import AD_HOC_JOB
from repro.papers.uchampion.study_design import CLASSES as CLASSES
from repro.papers.uchampion.study_design import PARAMETERS as PARAMETERS
from repro.papers.uchampion.study_preparation import prepare_study
from repro.papers.uchampion.tuning import SYSTEMS, TuningTrial
from repro.papers.uchampion.tuning import tuning_picks as tuning_picks
from repro.papers.uchampion.uchampion_runs import cell_means, setup_table, succeeded_runs
from repro.plan.cost import acquisition_cost, payback_hours
from repro.report import diagrams, plots
from repro.report.phrases import listed, span
from repro.report.section import Section
from repro.report.verdicts import BoundTest, Interval, weakest
from repro.runs.trace_reader import read_traces

__all__ = [
    "AD_HOC_JOB",
    "COLOURS",
    "SYSTEMS",
    "BoundTest",
    "Errors",
    "Interval",
    "PublishedNumbers",
    "Section",
    "StoppingProblem",
    "TuningTrial",
    "acquisition_cost",
    "assumed_speeds",
    "bars_by_job",
    "cell_means",
    "class_colours",
    "comparable_cells",
    "diagrams",
    "errors_at_other_sizes",
    "fit_blind_baselines",
    "fit_job_mean",
    "fit_svr",
    "fit_uv",
    "learning_curve",
    "listed",
    "mean_by_class",
    "new_job_cells",
    "noise_floor_pct",
    "offline_runs",
    "parameter_effects_pct",
    "payback_hours",
    "plots",
    "predict",
    "predict_others_mean",
    "predict_rescaled",
    "predict_scaled_mean",
    "predict_uv",
    "prepare_study",
    "read_traces",
    "runs_after_profiling",
    "setup_table",
    "span",
    "spread_pct",
    "succeeded_runs",
    "svr_formulas",
    "training_runs",
    "weakest",
]
