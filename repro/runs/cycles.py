"""From time series of CPU use to total cycles (Rizvandi et al. 2012, section 3.1)."""

from collections.abc import Mapping

import pandas as pd

# The `clock_hz` and `reference_probe_us` of each machine, by the machine's name.
Machines = Mapping[str, Mapping[str, float]]

# The totals that add up over a machine's samples, and then over the machines.
SUMMED_COLUMNS = ["cpu_s", "cpu_corrected_s", "cpu_cycles", "cpu_cycles_raw", "read_bytes", "write_bytes"]


def with_cycles(samples: pd.DataFrame, machines: Machines) -> pd.DataFrame:
    """Compute the cycles that each sample used.

    The probe is a fixed piece of work that is timed during a run, to show how fast the cores were:

        speed = reference probe time / probe time
        cycles = CPU seconds x nominal clock x speed

    Args:
        samples: rows with `run_id`, `machine`, `t_s`, `cpu_s` and `probe_us`, in the order of time.
        machines: each machine's nominal clock in Hz, and its reference probe time in microseconds.

    Returns:
        The samples with four more columns: `dt_s` (the sample's length in seconds), `speed`,
        `cpu_cycles_raw` (at a speed of 1) and `cpu_cycles`. The last three are blank for an unknown machine.
    """
    clock_hz = _machine_values(samples, machines, "clock_hz")
    reference_probe_us = _machine_values(samples, machines, "reference_probe_us")
    speed = reference_probe_us / samples["probe_us"]
    start_s = samples.groupby(["run_id", "machine"])["t_s"].shift(fill_value=0)
    raw_cycles = samples["cpu_s"] * clock_hz
    return samples.assign(
        dt_s=samples["t_s"] - start_s,
        speed=speed,
        cpu_cycles_raw=raw_cycles,
        cpu_cycles=raw_cycles * speed,
    )


def totals(samples: pd.DataFrame) -> pd.DataFrame:
    """Compute each run's totals, first for each machine and then over the machines.

    Args:
        samples: the result of `with_cycles`.

    Returns:
        One row for each `run_id`. The running times are those of the slowest machine, `probe_us` is
        the mean over the machines, and CPU seconds, cycles and bytes are sums.
    """
    corrected = samples.assign(
        cpu_corrected_s=samples["cpu_s"] * samples["speed"],
        runtime_corrected_s=samples["dt_s"] * samples["speed"],
    )
    by_machine = corrected.groupby(["run_id", "machine"]).agg(
        runtime_s=("t_s", "max"),
        runtime_corrected_s=("runtime_corrected_s", "sum"),
        probe_us=("probe_us", "mean"),
        peak_rss_bytes=("rss_bytes", "max"),
        **{name: (name, "sum") for name in SUMMED_COLUMNS},
    )
    over_machines = {
        "runtime_s": "max",
        "runtime_corrected_s": "max",
        "probe_us": "mean",
        **dict.fromkeys(SUMMED_COLUMNS, "sum"),
        "peak_rss_bytes": "sum",
    }
    return by_machine.groupby("run_id").agg(over_machines)


def cycles_until(samples: pd.DataFrame, moment_s: pd.Series) -> pd.Series:
    """Compute the raw cycles that each run had used by some moment.

    A sample that contains the moment counts in proportion to its time before the moment.

    Args:
        samples: the result of `with_cycles`.
        moment_s: each run's moment, in seconds since its launch, indexed by `run_id`.

    Returns:
        The cycles, indexed by `run_id`. They are blank for a run that has no moment.
    """
    start_s = samples["t_s"] - samples["dt_s"]
    elapsed_s = samples["run_id"].map(moment_s) - start_s
    share = (elapsed_s / samples["dt_s"]).clip(0, 1)
    cycles = samples["cpu_cycles_raw"] * share
    return cycles.groupby(samples["run_id"]).sum(min_count=1)


def _machine_values(samples: pd.DataFrame, machines: Machines, key: str) -> pd.Series:
    """Look up one property of each sample's machine."""
    values = {name: machine[key] for name, machine in machines.items()}
    return samples["machine"].map(values).astype(float)
