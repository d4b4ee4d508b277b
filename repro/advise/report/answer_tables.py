"""An answer's table, and a fleet's table and sums, written for a person. The terminal and the page show the same."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from repro.advise.plan.answer import Answer
from repro.advise.words import chance_text, duration_text, usd_text, value_text
from repro.errors import option

# The columns that a person sees, if they have a value, each with its heading and the function that writes it.
CANDIDATE_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "predicted": ("Predicted", value_text),
    "low": ("Low", value_text),
    "high": ("High", value_text),
    "predicted_s": ("Time", duration_text),
    "low_s": ("Low", duration_text),
    "high_s": ("High", duration_text),
    "deadline_chance": ("In time", chance_text),
    "success_chance": ("Succeeds", chance_text),
    "cost_usd": ("A run", usd_text),
    "saving_usd": ("Saves a month", usd_text),
    "misses_on": ("Late from", value_text),
    "untried": ("Untried", value_text),
}
FLEET_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "job": ("Job", str),
    "today": ("Today", value_text),
    "month_usd": ("A month", usd_text),
    "today_misses_on": ("Late from", value_text),
    "choice": ("Take", value_text),
    "predicted_s": ("Time", duration_text),
    "deadline_chance": ("In time", chance_text),
    "saving_usd": ("Saves a month", usd_text),
    "misses_on": ("Then late from", value_text),
    "remark": ("Remark", value_text),
}
MAX_NAMED_JOBS = 5


def candidates_table(answer: Answer, count: int) -> pd.DataFrame:
    """Write the best candidates: the features in which they differ, and their figures."""
    rows = answer.table(count)
    if "success_chance" in rows and (answer.ranked["success_chance"] == 1).all():  # no run has failed
        rows = rows.drop(columns="success_chance")
    differing = [name for name in answer.features if answer.ranked[name].nunique() > 1] or answer.features
    return _written(rows, {name: (name, value_text) for name in differing} | CANDIDATE_COLUMNS)


def fleet_table(fleet: pd.DataFrame) -> pd.DataFrame:
    """Write a row for each job, and one for the total."""
    remarks = pd.Series(None, fleet.index, dtype=object).mask(fleet["warnings"].map(bool), "see its warnings")
    remarks = remarks.mask(fleet["untried"].notna(), "untried").mask(~fleet["recommended"], "not recommended")
    remarks = remarks.mask(fleet["answer"].str.startswith("Cannot tell"), "cannot tell yet")
    remarks = remarks.mask(fleet["predicted_s"].isna(), "no answer").mask(
        fleet["month_usd"] == 0, "has stopped"
    )
    is_kept = (fleet["choice"] == fleet["today"]) & fleet["recommended"]
    rows = fleet.assign(remark=remarks, choice=fleet["choice"].mask(is_kept, "the same"))
    total = {"job": "Total", **fleet[["month_usd", "saving_usd"]].sum(min_count=1)}
    return _written(pd.DataFrame([*rows.to_dict("records"), total]), FLEET_COLUMNS)


def fleet_sentences(fleet: pd.DataFrame) -> list[str]:
    """Say where the money goes, what can be saved, and what breaks first."""
    priced = fleet.dropna(subset="month_usd")
    sentences = []
    if priced["month_usd"].sum() > 0:
        total_usd = priced["month_usd"].sum()
        first = priced.iloc[0]
        subject = (
            f"{len(fleet)} jobs" if len(priced) == len(fleet) else f"{len(priced)} of the {len(fleet)} jobs"
        )
        sentences.append(
            f"The bill for {subject} is {usd_text(total_usd)} a month."
            + (
                f" The costliest is {first['job']}, at {first['month_usd'] / total_usd:.0%} of that."
                if len(priced) > 1
                else ""
            )
        )
        sentences.append(_saving_text(priced))
    if len(priced) < len(fleet):
        sentences.append(f"No cost of a month is known for {_jobs_text(fleet.drop(priced.index))}.")

    at_risk = fleet[(fleet["month_usd"] != 0) & fleet["today_misses_on"].notna()].sort_values(
        "today_misses_on"
    )
    is_late = at_risk["today_misses_on"] <= at_risk["last_run"]
    if is_late.any():
        sentences.append(f"Already missing the deadline: {_jobs_text(at_risk[is_late])}.")
    if not is_late.all():
        first = at_risk[~is_late].iloc[0]
        sentences.append(
            f"On today's clusters, {first['job']} is the next to miss its deadline, "
            f"from about {first['today_misses_on']}."
        )
    is_answered = fleet["predicted_s"].notna()
    if (is_answered & lacks_cluster(fleet)).any():
        sentences.append(
            f"No cluster is recommended yet for {_jobs_text(fleet[is_answered & lacks_cluster(fleet)])}."
        )
    if not is_answered.all():
        sentences.append(f"There is no answer for {_jobs_text(fleet[~is_answered])}: see the warnings.")
    if fleet.attrs["one_offs"] > MAX_NAMED_JOBS:
        pattern = option("job", "etl_*")
        sentences.append(
            f"{fleet.attrs['one_offs']} jobs ran once. If their names carry a date, give {pattern} to join them."
        )
    return sentences


def lacks_cluster(fleet: pd.DataFrame) -> pd.Series:
    """Tell which jobs still run, and get no recommended cluster."""
    return ~fleet["recommended"] & (fleet["month_usd"] != 0)


def _saving_text(fleet: pd.DataFrame) -> str:
    cheaper = fleet[fleet["saving_usd"] > 0]
    dearer = fleet[fleet["saving_usd"] < 0]
    text = "No saving is certain yet." if lacks_cluster(fleet).any() else "No other cluster saves money."
    if len(cheaper):
        saving_usd = cheaper["saving_usd"].sum()
        text = f"Other clusters for {len(cheaper)} of them save {usd_text(saving_usd)} a month."
        untried_usd = cheaper["saving_usd"][cheaper["untried"].notna()].sum()
        if untried_usd:
            share = "All" if untried_usd == saving_usd else usd_text(untried_usd)
            text += f" {share} of that rests on untried clusters, and may be far less. One run on each settles it."
    if len(dearer):
        text += f" The clusters for {_jobs_text(dearer)} cost {usd_text(-dearer['saving_usd'].sum())} more."
        if len(cheaper):
            text += f" The net saving is {usd_text(fleet['saving_usd'].sum())}."
    return text


def _jobs_text(fleet: pd.DataFrame) -> str:
    names = ", ".join(map(str, fleet["job"][:MAX_NAMED_JOBS]))
    return f"{names} and {len(fleet) - MAX_NAMED_JOBS} more" if len(fleet) > MAX_NAMED_JOBS else names


def _written(rows: pd.DataFrame, columns: dict[str, tuple[str, Callable[[Any], str]]]) -> pd.DataFrame:
    texts = [
        rows[name].astype(object).map(write).rename(heading)
        for name, (heading, write) in columns.items()
        if name in rows and rows[name].notna().any()
    ]
    return pd.concat(texts, axis="columns")
