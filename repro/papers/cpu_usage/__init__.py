"""Rizvandi et al. 2012: predict a job's total CPU usage from its numbers of mappers and reducers.

The names in `__all__` are the public ones: see docs/papers.md. Most functions take the `Study` that `read_study`
returns, and give a result for each of its jobs.
"""

from repro.papers.cpu_usage.accuracy import (
    accuracy_scores,
    compare_models,
    configuration_means,
    fit_grid,
    interval_scores,
    mape_pct,
    predict,
    predict_by_rival,
)
from repro.papers.cpu_usage.claim_tests import (
    RULES,
    dependence_test,
    error_test,
    hardest_job_test,
    linearity_test,
)
from repro.papers.cpu_usage.cpu_runs import setup_table
from repro.papers.cpu_usage.hardware_effects import one_core_over_two
from repro.papers.cpu_usage.input_scaling import (
    scaling_law,
    scaling_runs,
)
from repro.papers.cpu_usage.on_yarn import relative_to_two_nodes
from repro.papers.cpu_usage.other_sizes import errors_by_spilling, gains_at_other_sizes, predict_unseen_sizes
from repro.papers.cpu_usage.repeat_noise import noise_floor_pct, relative_to_repeats
from repro.papers.cpu_usage.resampling import average, highest, interval_table, resample
from repro.papers.cpu_usage.study_reading import read_study
from repro.papers.cpu_usage.task_effects import cost_per_task, feature_effects_pct, spread_pct
from repro.report import diagrams, plots
from repro.report.phrases import listed, span
from repro.report.section import Section
from repro.report.verdicts import BoundTest, Interval, weakest

__all__ = [
    "RULES",
    "BoundTest",
    "Interval",
    "Section",
    "accuracy_scores",
    "average",
    "compare_models",
    "configuration_means",
    "cost_per_task",
    "dependence_test",
    "diagrams",
    "error_test",
    "errors_by_spilling",
    "feature_effects_pct",
    "fit_grid",
    "gains_at_other_sizes",
    "hardest_job_test",
    "highest",
    "interval_scores",
    "interval_table",
    "linearity_test",
    "listed",
    "mape_pct",
    "noise_floor_pct",
    "one_core_over_two",
    "plots",
    "predict",
    "predict_by_rival",
    "predict_unseen_sizes",
    "read_study",
    "relative_to_repeats",
    "relative_to_two_nodes",
    "resample",
    "scaling_law",
    "scaling_runs",
    "setup_table",
    "span",
    "spread_pct",
    "weakest",
]
