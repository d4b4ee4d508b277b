"""Score several models on the same splits, and summarize the scores."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import comb
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import GradientBoostingRegressor

from benchmarks.validation.data_splits import Split
from benchmarks.validation.rules_of_thumb import Rule
from repro.advise.models.fitting import fit
from repro.errors import InputError, ReproWarning
from repro.metrics import relative_errors
from repro.tables.meanings import is_amount

BOOSTED_TREES = TransformedTargetRegressor(
    GradientBoostingRegressor(loss="huber", random_state=0), func=np.log, inverse_func=np.exp
)
MODELS = {
    "auto": "auto",
    "SVR": "svr",
    "quadratic": "quadratic",
    "Ernest": "ernest",
    "boosted trees": BOOSTED_TREES,
    "mean": "constant",
}
INTERVAL_LEVELS = (0.5, 0.8, 0.9, 0.95)
LOSS_RATIO = 0.95  # the default model loses where another's error is at least 5% lower, so a tie is no loss


def score_splits(splits: Iterable[Split], models: Mapping[str, Any], job: str | None = None) -> pd.DataFrame:
    """Fit each model on each split's training runs, and score it on the test runs.

    Args:
        splits: the result of one of the `_splits` functions.
        models: a `model` of `repro.fit` for each name, such as MODELS.
        job: the column that tells jobs apart, if the splits train on several.

    Returns:
        A row for each split and model, with `job`, `runs` (the split's size), `repeat` and `model`. `mape` and
        `median` are the mean and the median error, in percent, and `worst of 20` is the expected largest error
        among 20 of the test runs. They are blank where the model refuses so few runs.
        The default model also has the scores of its intervals, for `coverage_table`.
    """
    rows = []
    for split in splits:
        test = _comparable_test_runs(split)
        for name, model in models.items():
            try:
                scores = _score_model(model, split, test, job)
            except InputError:
                if model == "auto":  # it needs only one run, so this is a real error
                    raise
                scores = {}
            rows.append(
                {"job": split.job, "runs": split.size, "repeat": split.repeat, "model": name, **scores}
            )
    return pd.DataFrame(rows).astype({"model": pd.CategoricalDtype(list(models))})


def score_against_rules(splits: Iterable[Split], rules: Mapping[str, Rule]) -> pd.DataFrame:
    """Score the default model and some rules of thumb on all of each split's test runs.

    Args:
        splits: the result of one of the `_splits` functions.
        rules: a function for each name, which predicts a split's test runs, such as INPUT_RULES.

    Returns:
        A table like that of `score_splits`. The default model's name is "auto".
    """
    rows = []
    for split in splits:
        trial = {"job": split.job, "runs": split.size, "repeat": split.repeat}
        rows.append({**trial, "model": "auto", **_score_model("auto", split, split.test, job=None)})
        actual = split.test["runtime_s"].to_numpy()
        for name, rule in rules.items():
            rows.append({**trial, "model": name, **_error_scores(actual, rule(split))})
    return pd.DataFrame(rows).astype({"model": pd.CategoricalDtype(["auto", *rules])})


def _comparable_test_runs(split: Split) -> pd.DataFrame:
    """The test runs without a new category, or a feature's first 0. Only the default model can predict those."""
    test = split.test
    for name in split.features:
        trained_on = split.train[name]
        if not is_amount(trained_on):
            test = test[test[name].isin(trained_on)]
        elif trained_on.min() > 0:
            test = test[test[name] > 0]
    return test


def _score_model(model: Any, split: Split, test: pd.DataFrame, job: str | None) -> dict[str, float]:
    actual = test["runtime_s"].to_numpy()
    # Few runs and extrapolation are part of the test.
    with warnings.catch_warnings(action="ignore", category=ReproWarning):
        fitted = fit(split.train, "runtime_s", split.features, model=model, job=job)
        scores = _error_scores(actual, fitted.predict(test))
        if model == "auto":
            for level in INTERVAL_LEVELS:
                low, high = fitted.interval(test, level).T
                scores[f"inside {level:.0%}"] = 100 * np.mean((low <= actual) & (actual <= high))
                scores[f"width {level:.0%}"] = 100 * np.median((high - low) / actual)
    return scores


def _error_scores(actual: np.ndarray, predicted: np.ndarray) -> dict[str, float]:
    errors_pct = 100 * relative_errors(actual, predicted)
    return {
        "mape": errors_pct.mean(),
        "median": np.median(errors_pct),
        "worst of 20": _worst_of(20, errors_pct),
    }


def _worst_of(count: int, errors: np.ndarray) -> float:
    """The expected largest of `count` errors that are drawn without replacement. With fewer, it is the largest."""
    count = min(count, len(errors))
    # The k-th smallest error is the largest in each draw that takes the others from the k - 1 below it.
    ways = comb(np.arange(len(errors)), count - 1)
    return float(np.average(np.sort(errors), weights=ways))


def summarize(results: pd.DataFrame, column: str, by: Sequence[str] = ("runs", "model")) -> pd.DataFrame:
    """Average a score over the splits of each job, and then over the jobs.

    Args:
        results: the result of `score_splits`.
        column: the score, such as "mape".
        by: the columns whose values get a row each.

    Returns:
        The `mean`, and its standard error `se` from the splits of each job. Both are blank for a model that
        refused any split, because its other splits would make it look better than it is.
    """
    keys = list(by)
    keys_with_job = keys if "job" in keys else [*keys, "job"]
    by_job = results.groupby(keys_with_job, observed=True)[column].agg(["mean", "sem", "count", "size"])
    by_job["variance"] = by_job["sem"] ** 2

    groups = by_job.groupby(keys, observed=True)
    standard_error = groups["variance"].sum(min_count=1) ** 0.5 / groups.size()
    summary = pd.DataFrame({"mean": groups["mean"].mean(), "se": standard_error})
    scored_every_split = groups["count"].sum() == groups["size"].sum()
    return summary.where(scored_every_split, axis="index")


def format_summary(summary: pd.DataFrame) -> pd.DataFrame:
    """Write a summary as text, such as "3.1 ± 0.2".

    Args:
        summary: the result of `summarize`.

    Returns:
        A table of text. Its columns are the last level of the summary's index.
    """
    mean = summary["mean"].map("{:.1f}".format)
    standard_error = summary["se"].map(" ± {:.1f}".format).where(summary["se"].notna(), "")
    text = (mean + standard_error).where(summary["mean"].notna(), "")
    return text.unstack().rename(columns=str)


def losses_table(results: pd.DataFrame, column: str, by: Sequence[str] = ("job", "runs")) -> pd.DataFrame:
    """Find where another model's error is at least 5% lower than the default model's.

    Args:
        results: the result of `score_splits`, with the default model under the name "auto".
        column: the score, such as "mape".
        by: the columns whose values make one case.

    Returns:
        A row for each such case, with the error of `auto`, the name of the `best other`
        model, and `its error`.
    """
    errors = summarize(results, column, by=[*by, "model"])["mean"].unstack()
    others = errors.drop(columns="auto").dropna(how="all")
    table = pd.DataFrame(
        {
            "auto": errors["auto"],
            "best other": others.idxmin(axis="columns"),
            "its error": others.min(axis="columns"),
        }
    )
    return table[table["its error"] <= LOSS_RATIO * table["auto"]]


def coverage_table(results: pd.DataFrame, by: Sequence[str] = ("runs",)) -> pd.DataFrame:
    """How often the default model's intervals hold the test runs.

    Args:
        results: the result of `score_splits`, with the default model under the name "auto".
        by: the columns whose values get a row each.

    Returns:
        A table of text. "inside 50%" to "inside 95%" are the percent of runs
        inside each interval. "width 90%" is the median width of that one, in percent of the running time.
    """
    default_model = results[results["model"] == "auto"]
    columns = [f"inside {level:.0%}" for level in INTERVAL_LEVELS] + ["width 90%"]
    summaries = {column: summarize(default_model, column, by) for column in columns}
    summary = pd.concat(summaries, names=["score"]).reorder_levels([*by, "score"])
    return format_summary(summary)[columns].rename_axis(columns=None)
