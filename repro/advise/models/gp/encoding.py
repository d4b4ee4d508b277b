"""Turn runs into what the GP learns from: the array Z, the target y, and one row for each setting's repeats.

Each column of Z says what is assumed of it.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd

from repro.tables.columns import folded
from repro.tables.instance_types import SIZE_COLUMNS, names_machines, type_keys
from repro.tables.meanings import is_amount
from repro.tables.roles import Role, Settled, TargetKind, feature_roles

# Tuned: up to this many parameters were probably chosen because they matter.
FEW_PARAMETERS = 4

# A column's effect is the typical change in y, before any run is seen, when the column changes by 1.
# Tuned: the typical size of the exponent, if the target is a power of a positive feature.
TYPICAL_EXPONENT = 0.7
# Tuned: a feature with a narrow range may still matter, and one that spans powers of ten has a small exponent.
EFFECT_BOUNDS = (0.06, 0.4)
# Tuned: the effect of a category, or of a number that was 0 or negative in some run.
DEFAULT_EFFECT = 0.12

# A column's drift is a standard deviation of y beyond what was run. No fit changes it, and it has no direction:
# a newer generation is not taken to be faster.
# Tuned: for each factor of e, so 0.15 is about 11% for each doubling.
DRIFT_OF_ROLE = {Role.SIZE: 0.05, Role.NODES: 0.15, Role.CORES: 0.15, Role.MEMORY: 0.15}
# Any other number that never varied may matter: by about a third for each doubling.
CONSTANT_DRIFT = 0.4
# For a category that no run had, or for each generation of machines.
CATEGORY_DRIFT = 0.12
ARCHITECTURE_DRIFT = 0.25
# An instance type that is in no list may have 1 vCPU or 100.
UNLISTED_TYPE_DRIFT = 0.8
# The factors of a cluster's total have a drift of their own. This small one only keeps the GP from being extended.
TOTAL_DRIFT = 0.01

# A feature that varied by less than about 1% says nothing of how the job responds to it.
MIN_LOG_SD = 0.01
# A size may include a large table that never changes, so a much smaller change in it can matter.
MIN_SIZE_LOG_SD = 0.0005
# A logarithm must stay finite, so a value is raised to the smallest one in the runs over this number.
FLOOR_DIVISOR = 100
# Standardised values are clipped to this size, so that the linear kernel stays finite.
MAX_Z = 1000
# The exponential of a larger number is near the limit of a float.
MAX_LOG = 700

# A repeat is an outlier if it is over this many typical deviations from its setting's median.
MAX_DEVIATIONS = 8
# The typical deviation is this quantile of all of them. It is above the median because the middle run of
# a setting deviates by 0.
TYPICAL_DEVIATION_QUANTILE = 0.6
# About 0.5%. If most repeats are equal, the others must not all count as outliers.
MIN_TYPICAL_DEVIATION = 0.005
# Outliers are recorded at settings with this many runs, whose median is then a usual run.
MIN_REPEATS_FOR_RECORD = 12
# What a fit says of the noise counts as much as this many repeats.
NOISE_PRIOR_DF = 3


class NumberColumn:
    """Standardises a number. It takes the logarithm first, unless a value was negative or all were 0.

    Args:
        values: the values in the runs. Each distinct value counts once.
        role: what the number means. It is ignored if there is no logarithm.
        step_drift: for a number that counts steps, such as a generation, the drift of one. It has no logarithm.

    Attributes:
        varies: whether the values differ enough to show an effect.
        log_unit: how much the logarithm grows when z grows by 1. It is 0 without a logarithm.
        effect: the prior size of the column's effect on y.
        drift: if above 0, the GP is not extended beyond the measured range. The standard deviation of y there
            grows by this much for each unit of z.
    """

    def __init__(self, values: pd.Series, role: Role = Role.OTHER, step_drift: float = 0) -> None:
        distinct = np.unique(values.to_numpy(dtype=float))
        self._uses_log = not step_drift and distinct[0] >= 0 and distinct[-1] > 0
        self._offset = distinct[1] / 2 if self._uses_log and distinct[0] == 0 else 0
        self._floor = (distinct[0] + self._offset) / FLOOR_DIVISOR
        self.role = role if self._uses_log else Role.OTHER

        warped = self._warp(distinct)
        min_log_sd = MIN_SIZE_LOG_SD if self.role is Role.SIZE else MIN_LOG_SD
        self.varies = bool(warped.std() > min_log_sd * self._uses_log)
        self._centre = warped.mean()
        self._unit = warped.std() if self.varies else 1
        self.log_unit = self._unit * self._uses_log

        self.effect = DEFAULT_EFFECT
        if self._uses_log and not self._offset:
            self.effect = np.clip(TYPICAL_EXPONENT * self._unit, *EFFECT_BOUNDS)
        drift_without_role = step_drift or (0 if self.varies else CONSTANT_DRIFT)
        self.drift = DRIFT_OF_ROLE.get(self.role, drift_without_role) * self._unit

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return the standardised values."""
        warped = self._warp(values.to_numpy(dtype=float))
        return ((warped - self._centre) / self._unit).clip(-MAX_Z, MAX_Z)

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values + self._offset, self._floor)) if self._uses_log else values


class CategoryColumn:
    """Numbers the values of a category. It has the attributes of `NumberColumn`.

    Args:
        values: the values in the runs.
        drift: the standard deviation that is added to y at a value that no run had.
    """

    role = Role.OTHER
    log_unit = 0.0
    effect = DEFAULT_EFFECT

    def __init__(self, values: pd.Series, drift: float = CATEGORY_DRIFT) -> None:
        self._categories = pd.Index(sorted(set(values), key=repr), dtype=object)
        self.varies = len(self._categories) > 1
        self.drift = drift

    def encode(self, values: pd.Series) -> np.ndarray:
        """Return each value's number, or -1 for a value that no run had."""
        return self._categories.get_indexer(values.astype(object))


class Encoder:
    """Turns configurations into Z. A feature is one column, but an instance type is six.

    Those are its vCPUs, memory, generation, family and architecture, and its name if it is in no list. Such a
    type gets the median size of the others. The last columns are the cluster's total cores and memory, because a
    sudden change in the target tends to depend on those.

    Args:
        X: configurations that show the range of each feature.
        target: what is predicted. It decides what may be assumed about the features.
        roles: the columns whose role is settled, and so is not read from their names.
        specs: the result of `specifications`.

    Attributes:
        columns: the d columns of Z.
        categorical: whether each column is a category, d.
        parameters: the columns of the features that vary and have no role, such as Hadoop's or Spark's settings.
        has_many_parameters: whether they are so many that most of them probably do not matter.
    """

    def __init__(
        self, X: pd.DataFrame, target: TargetKind, roles: Settled | None, specs: pd.DataFrame
    ) -> None:
        self._features = list(X)
        self._specs = specs
        self._typical_machines: dict[str, pd.Series] = {}
        self.columns: list[NumberColumn | CategoryColumn] = []
        self.parameters: list[int] = []
        for name, role in feature_roles(X.columns, target, roles).items():
            if names_machines(X[name], specs):
                self._add_machine(X[name], is_time=target is TargetKind.TIME)
            else:
                column = _plain_column(X[name], role)
                if column.varies and column.role is Role.OTHER:
                    self.parameters.append(len(self.columns))
                self.columns.append(column)

        per_node = self.with_role(Role.CORES)[:1] + self.with_role(Role.MEMORY)[:1]
        pairs = product(self.with_role(Role.NODES)[:1], per_node)
        self._totals = [pair for pair in pairs if all(self.columns[each].varies for each in pair)]
        for totals in self._values(X)[len(self.columns) :]:
            self.columns.append(NumberColumn(totals))
            self.columns[-1].drift = TOTAL_DRIFT
        self.categorical = np.array([isinstance(column, CategoryColumn) for column in self.columns])
        self.has_many_parameters = len(self.parameters) > FEW_PARAMETERS

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        """Return Z, with a row for each row of X. Columns of X that are no features are ignored."""
        encoded = [column.encode(each) for column, each in zip(self.columns, self._values(X), strict=True)]
        return np.column_stack(encoded).astype(float)

    def with_role(self, *roles: Role) -> list[int]:
        """Return the indices of the columns that have one of these roles."""
        return [index for index, column in enumerate(self.columns) if column.role in roles]

    def units(self) -> np.ndarray:
        """Return how much the logarithm of each column's number grows when z grows by 1. It is 0 without one."""
        return np.array([column.log_unit for column in self.columns])

    def _values(self, X: pd.DataFrame) -> list[pd.Series]:
        """The values of each column, before they are encoded."""
        values = []
        for name in self._features:
            values += self._split_machine(X[name]) if name in self._typical_machines else [X[name]]
        return values + [
            values[nodes].astype(float) * values[each].to_numpy(float) for nodes, each in self._totals
        ]

    def _add_machine(self, types: pd.Series, is_time: bool) -> None:
        """Add the columns of an instance type. More vCPUs and memory are assumed to lower only a time."""
        specs = self._specs.reindex(type_keys(types))
        self._typical_machines[types.name] = specs[[*SIZE_COLUMNS, "generation"]].median()
        vcpus, memory, generation, family, architecture, unlisted = self._split_machine(types)
        self.columns += [
            NumberColumn(vcpus, Role.CORES if is_time else Role.OTHER),
            NumberColumn(memory, Role.MEMORY if is_time else Role.OTHER),
            NumberColumn(generation, step_drift=CATEGORY_DRIFT),
            CategoryColumn(family),
            CategoryColumn(architecture, ARCHITECTURE_DRIFT),
            CategoryColumn(unlisted, UNLISTED_TYPE_DRIFT),
        ]

    def _split_machine(self, types: pd.Series) -> list[pd.Series]:
        """The values of an instance type's six columns."""
        specs = self._specs.reindex(type_keys(types))
        unlisted = specs.index.where(specs["family"].isna(), "")
        specs = specs.fillna(self._typical_machines[types.name]).fillna("")
        return [*(specs[name] for name in [*SIZE_COLUMNS, "generation", "family", "architecture"]), unlisted]


def _plain_column(values: pd.Series, role: Role) -> NumberColumn | CategoryColumn:
    """The column of a feature that names no listed instance type."""
    if is_amount(values):
        return NumberColumn(values, role)
    return CategoryColumn(
        values, UNLISTED_TYPE_DRIFT if folded(values.name) == "instance_type" else CATEGORY_DRIFT
    )


class MeasuredRange:
    """The values that one job's runs cover. Beyond them, y may drift from the scaling law by a random amount.

    Args:
        encoder: gives each column's drift.
        Z: the encoded settings that were run. With none, every value counts as covered.
    """

    def __init__(self, encoder: Encoder, Z: np.ndarray) -> None:
        self._Z = Z
        self._drifts = np.array([column.drift for column in encoder.columns]) * (len(Z) > 0)
        self._categorical = encoder.categorical
        is_bounded = ~encoder.categorical & (self._drifts > 0)
        self._low = np.where(is_bounded, Z.min(axis=0, initial=np.inf), -np.inf)
        self._high = np.where(is_bounded, Z.max(axis=0, initial=-np.inf), np.inf)
        self._span = np.where(is_bounded, self._high - self._low, 0)

    def clip(self, Z: np.ndarray, reach: np.ndarray | float = 0) -> np.ndarray:
        """Move each setting into the range, widened by `reach` times its span. Only numbers with a drift move."""
        margin = reach * self._span
        return Z.clip(self._low - margin, self._high + margin)

    def drift(self, Z: np.ndarray) -> np.ndarray:
        """Return D, len(Z) x d, such that the drift has the covariance D D^T. A row is 0 inside the range."""
        excess = Z - self.clip(Z)
        for column in np.flatnonzero(self._categorical):
            excess[:, column] = ~np.isin(Z[:, column], self._Z[:, column])
        return self._drifts * excess


class TargetTransform:
    """The logarithm of the target, with an offset if the target was 0 in some run.

    A target that was negative in some run has no logarithm. It is divided by twice its standard deviation, and
    then varies about as much as the logarithm of a typical job's time, which is what the prior expects.

    Args:
        target: the measured target of each run.

    Attributes:
        uses_log: whether y is a logarithm.
    """

    def __init__(self, target: np.ndarray) -> None:
        self.uses_log = bool((target >= 0).all())
        self._offset = min(target[target > 0], default=1) if (target == 0).any() else 0
        self._unit = 1 if self.uses_log else 2 * target.std() or 1

    def forward(self, target: np.ndarray | float) -> np.ndarray:
        """Return y. If that is a logarithm, a negative target gets a y far below that of any run."""
        if not self.uses_log:
            return np.divide(target, self._unit)
        shifted = np.where(np.less(target, 0), 0, target + self._offset)
        return np.log(np.maximum(shifted, np.finfo(float).tiny))

    def inverse(self, y: np.ndarray) -> np.ndarray:
        """Return values in the target's own unit. They are 0 or more if the target was in every run."""
        if not self.uses_log:
            return y * self._unit
        return (np.exp(y.clip(-MAX_LOG, MAX_LOG)) - self._offset).clip(0)


@dataclass(frozen=True)
class Settings:
    """One job's runs, with the repeats of each setting merged.

    Attributes:
        Z: the encoded settings, n x d.
        y: the mean y of each setting's runs. An outlier among them is winsorised.
        n_runs: the number of runs of each setting, r.
        setting_of_run: each run's row in Z, before any sample was taken.
        repeat_variance: v, the pooled variance of the repeats. It is shrunk towards 0 if they are few.
        noise_share: how much of a setting's fitted scatter, tau^2, is noise. It is 1 without repeats. With many
            it is 0, because v has the noise, and what is left is the setting's own effect.
        outliers: sorted, a value for each run of an often repeated setting: its deviation from their median if
            it is an outlier, and otherwise 0. They show how often a job is slow, which winsorising hides.
    """

    Z: np.ndarray
    y: np.ndarray
    n_runs: np.ndarray
    setting_of_run: np.ndarray
    repeat_variance: float
    noise_share: float
    outliers: np.ndarray

    def __len__(self) -> int:
        return len(self.y)

    def sample(self, size: int, seed: int) -> tuple["Settings", np.ndarray]:
        """Return at most `size` random settings, and their rows. A rare value of a feature is favoured."""
        if len(self) <= size:
            return self, np.arange(len(self))
        weights = np.zeros(len(self))
        for column in self.Z.T:
            _, index, counts = np.unique(column, return_inverse=True, return_counts=True)
            weights += 1 / counts[index] / len(counts)
        rows = np.random.default_rng(seed).choice(len(self), size, replace=False, p=weights / weights.sum())
        return replace(self, Z=self.Z[rows], y=self.y[rows], n_runs=self.n_runs[rows]), rows


def merge_repeats(Z: np.ndarray, y: np.ndarray) -> Settings:
    """Merge the runs that have the same row of Z, so that the GP has one row for a setting however often it ran."""
    distinct, setting_of_run = distinct_rows(Z)
    n_runs = np.bincount(setting_of_run)
    medians = pd.Series(y).groupby(setting_of_run).median().to_numpy()
    deviations = y - medians[setting_of_run]
    limit = _outlier_limit(deviations[n_runs[setting_of_run] > 1])
    winsorised = deviations.clip(-limit, limit)
    offsets = np.bincount(setting_of_run, winsorised) / n_runs
    df = NOISE_PRIOR_DF + len(y) - len(distinct)
    outliers = np.where(np.abs(deviations) > limit, deviations, 0)
    outliers = outliers[n_runs[setting_of_run] >= MIN_REPEATS_FOR_RECORD]
    return Settings(
        distinct,
        medians + offsets,
        n_runs,
        setting_of_run,
        repeat_variance=((winsorised - offsets[setting_of_run]) ** 2).sum() / df,
        noise_share=NOISE_PRIOR_DF / df,
        outliers=np.sort(outliers) if len(outliers) else np.zeros(1),
    )


def distinct_rows(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct rows of Z, sorted, and the index among them of each row."""
    distinct, index = np.unique(Z, axis=0, return_inverse=True)
    return distinct, index.ravel()


def _outlier_limit(deviations: np.ndarray) -> float:
    """The size from which a repeat's deviation from the median of its setting is an outlier."""
    if len(deviations) == 0:
        return np.inf
    typical = np.quantile(np.abs(deviations), TYPICAL_DEVIATION_QUANTILE, method="lower")
    return MAX_DEVIATIONS * max(float(typical), MIN_TYPICAL_DEVIATION)
