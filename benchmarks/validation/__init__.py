"""The models and the papers' claims, tested on other people's measurements of real clusters.

`make validate` runs notebooks/validation/, which use the names below. They are no part of the installed package.
"""

from benchmarks.validation.accuracy_report import AccuracyReport, against_best_rival, learning_curves
from benchmarks.validation.beyond_splits import (
    larger_input_splits,
    new_machine_splits,
    resized_cluster_splits,
)
from benchmarks.validation.data_splits import (
    growth_splits,
    new_job_splits,
    own_runs_only,
    random_splits,
    setting_splits,
)
from benchmarks.validation.datasets import (
    SCOUT_FEATURES,
    aloja,
    bell,
    c3o,
    c3o_medians,
    credits_table,
    hadoop_scaling,
    scout,
    scout_jobs,
)
from benchmarks.validation.deadline_chances import deadline_outcomes, reliability_table
from benchmarks.validation.decisions import errors_by_run_count, runs_needed, runs_to_find_cheapest
from benchmarks.validation.failed_picks import pick_outcomes, picks_table
from benchmarks.validation.logged_jobs import plain_replay_s, query_logs, sleeping_logs, usp_logs, yarn_logs
from benchmarks.validation.public_claims import (
    geometric_mean,
    halving_ratios,
    input_exponents,
    mean_of,
    tuning_gains,
)
from benchmarks.validation.rules_of_thumb import CLUSTER_RULES, INPUT_RULES, MACHINE_RULES
from benchmarks.validation.split_scores import (
    MODELS,
    coverage_table,
    format_summary,
    losses_table,
    score_against_rules,
    score_splits,
    summarize,
)

__all__ = [
    "CLUSTER_RULES",
    "INPUT_RULES",
    "MACHINE_RULES",
    "MODELS",
    "SCOUT_FEATURES",
    "AccuracyReport",
    "against_best_rival",
    "aloja",
    "bell",
    "c3o",
    "c3o_medians",
    "coverage_table",
    "credits_table",
    "deadline_outcomes",
    "errors_by_run_count",
    "format_summary",
    "geometric_mean",
    "growth_splits",
    "hadoop_scaling",
    "halving_ratios",
    "input_exponents",
    "larger_input_splits",
    "learning_curves",
    "losses_table",
    "mean_of",
    "new_job_splits",
    "new_machine_splits",
    "own_runs_only",
    "pick_outcomes",
    "picks_table",
    "plain_replay_s",
    "query_logs",
    "random_splits",
    "reliability_table",
    "resized_cluster_splits",
    "runs_needed",
    "runs_to_find_cheapest",
    "score_against_rules",
    "score_splits",
    "scout",
    "scout_jobs",
    "setting_splits",
    "sleeping_logs",
    "summarize",
    "tuning_gains",
    "usp_logs",
    "yarn_logs",
]
