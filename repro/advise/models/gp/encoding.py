"""Encode a table of configurations, X, as the array Z that the kernel and the scaling laws work on."""

from itertools import combinations, product

import numpy as np
import pandas as pd

from repro.advise.models.gp.column_coding import CategoryColumn, Column, NumberColumn
from repro.tables.columns import folded
from repro.tables.instance_types import SIZE_COLUMNS, names_machines, specifications, type_keys
from repro.tables.roles import Role, Settled, TargetKind, feature_roles
from repro.tables.values import is_amount

# Tuned: up to this many parameters were probably chosen because they matter.
FEW_PARAMETERS = 4

# The number of products grows with the square of the number of features, so more than these get none.
MAX_FEATURES_FOR_PRODUCTS = 4
# A feature with fewer distinct values is only a switch, and is in no product.
MIN_VALUES_FOR_PRODUCTS = 3
# A product's factors have a drift of their own. This small one only keeps the GP from being extended.
PRODUCT_DRIFT = 0.01

# How much y may differ on a machine unlike those that were run, as standard deviations. No direction is
# assumed: a newer generation is not taken to be faster.
GENERATION_DRIFT = 0.12  # for each generation
NEW_FAMILY_SD = 0.1
NEW_ARCHITECTURE_SD = 0.25
# A type that is in no list may have 1 vCPU or 100.
UNLISTED_TYPE_SD = 0.8
UNLISTED_TYPE_EFFECT = 0.3


class PlainFeature:
    """A feature that is one column of Z."""

    def __init__(self, values: pd.Series, role: Role) -> None:
        self.columns: list[Column]
        if is_amount(values):
            self.columns = [NumberColumn(values, role)]
        elif folded(values.name) == "instance_type":
            self.columns = [CategoryColumn(values, UNLISTED_TYPE_SD, UNLISTED_TYPE_EFFECT)]
        else:
            self.columns = [CategoryColumn(values)]

    def split(self, values: pd.Series) -> list[pd.Series]:
        """Return the values for each of its columns."""
        return [values]


class MachineFeature:
    """An instance type, as its vCPUs, memory, generation, family and architecture.

    A last column holds the name of a type that is in no list. Such a type gets the median size of the runs.

    Args:
        values: the types in the runs. At least one is in `specs`.
        specs: the result of `specifications`.
        has_roles: whether more vCPUs and memory are assumed to lower the target.
    """

    def __init__(self, values: pd.Series, specs: pd.DataFrame, has_roles: bool) -> None:
        self._specs = specs
        self._typical = specs.reindex(type_keys(values))[[*SIZE_COLUMNS, "generation"]].median()
        vcpus, memory, generation, family, architecture, unlisted = self.split(values)
        self.columns: list[Column] = [
            NumberColumn(vcpus, Role.CORES if has_roles else Role.OTHER),
            NumberColumn(memory, Role.MEMORY if has_roles else Role.OTHER),
            NumberColumn(generation, log=False, drift=GENERATION_DRIFT),
            CategoryColumn(family, NEW_FAMILY_SD),
            CategoryColumn(architecture, NEW_ARCHITECTURE_SD),
            CategoryColumn(unlisted, UNLISTED_TYPE_SD, UNLISTED_TYPE_EFFECT),
        ]

    def describe(self, instance_type: object) -> str:
        """Say in a sentence what a type that no run had is predicted from."""
        vcpus, memory, _, _, _, unlisted = (
            values.iloc[0] for values in self.split(pd.Series([instance_type]))
        )
        if unlisted:
            return "It is in no list of instance types, so it is predicted as a typical one, with a wide interval."
        return (
            f"It is predicted from its {vcpus:g} vCPUs and {memory:g} GiB. The speed of its CPUs is not known, "
            "so the interval is wider for another family, generation or architecture."
        )

    def split(self, values: pd.Series) -> list[pd.Series]:
        """Return the values for each of its columns."""
        keys = type_keys(values)
        specs = self._specs.reindex(keys).set_axis(values.index)
        numbers = specs[self._typical.index].fillna(self._typical)
        return [
            numbers["vcpus"],
            numbers["memory_gib"],
            numbers["generation"],
            specs["family"].fillna(""),
            specs["architecture"].fillna(""),
            keys.where(specs["family"].isna().to_numpy(), ""),
        ]


class Encoder:
    """Turns X into Z, which has the columns of each feature and then one for each product of two.

    Args:
        X: configurations that show the range of each feature.
        target: what is predicted. It decides what may be assumed about the features.
        roles: the columns whose role is settled, and so is not read from their names.
        specs: the result of `specifications`. By default, that of the built-in instance types.
        with_products: whether to add the products of all positive features. A sudden change in the target
            tends to depend on such a total, and the runs of many jobs can show which. Otherwise only the
            cluster's total cores and memory are added.

    Attributes:
        columns: the d columns of Z.
        n_feature_columns: how many of them come before the products.
        categorical: whether each column is a category, d.
        effects: the prior size of each column's effect on y, d.
        drifts: each column's drift, d.
    """

    def __init__(
        self,
        X: pd.DataFrame,
        target: TargetKind = TargetKind.TIME,
        roles: Settled | None = None,
        specs: pd.DataFrame | None = None,
        with_products: bool = False,
    ) -> None:
        if specs is None:
            specs = specifications()
        role_of = feature_roles(X.columns, target, roles)
        self.features: dict[str, PlainFeature | MachineFeature] = {}
        for name in X:
            if names_machines(X[name], specs):
                self.features[name] = MachineFeature(X[name], specs, has_roles=target is TargetKind.TIME)
            else:
                self.features[name] = PlainFeature(X[name], role_of[name])
        self.columns = [column for feature in self.features.values() for column in feature.columns]
        self.n_feature_columns = len(self.columns)

        values = self._split(X)
        self._pairs = self._pairs_to_multiply(values) if with_products else self._cluster_totals()
        for first, second in self._pairs:
            drift = min(self.columns[first].drift, self.columns[second].drift, PRODUCT_DRIFT)
            self.columns.append(NumberColumn(_product(values[first], values[second]), drift=drift))
        self.categorical = np.array([isinstance(column, CategoryColumn) for column in self.columns])
        self.effects = np.array([column.effect for column in self.columns])
        self.drifts = np.array([column.drift for column in self.columns])

    @property
    def n_columns(self) -> int:
        """The number of columns of Z, d."""
        return len(self.columns)

    @property
    def n_parameters(self) -> int:
        """The number of features that vary and have no role, such as Hadoop's or Spark's settings."""
        first_columns = [feature.columns[0] for feature in self.features.values()]
        return sum(column.varies and column.role is Role.OTHER for column in first_columns)

    @property
    def has_many_parameters(self) -> bool:
        """Whether there are so many parameters that most of them probably do not matter."""
        return self.n_parameters > FEW_PARAMETERS

    def encode(self, X: pd.DataFrame) -> np.ndarray:
        """Encode configurations.

        Args:
            X: a table with a column for each feature. Other columns are ignored.

        Returns:
            Z, with a row for each row of X.
        """
        values = self._split(X)
        values += [_product(values[first], values[second]) for first, second in self._pairs]
        encoded = [column.encode(each) for column, each in zip(self.columns, values, strict=True)]
        return np.column_stack(encoded).astype(float)

    def with_role(self, *roles: Role) -> list[int]:
        """Return the indices of the columns that have one of these roles."""
        return [index for index, column in enumerate(self.columns) if column.role in roles]

    def units(self) -> np.ndarray:
        """Return how much the logarithm of each column's number grows when z grows by 1. It is 0 without one."""
        units = np.zeros(self.n_columns)
        for index, column in enumerate(self.columns):
            if isinstance(column, NumberColumn) and column.uses_log:
                units[index] = column.unit
        return units

    def unit_steps(self) -> np.ndarray:
        """Return a row for each column: the change in z when that column grows by 1.

        When a feature grows, so do the products that it is in.
        """
        steps = np.eye(self.n_columns)
        units = self.units()
        for column, pair in enumerate(self._pairs, start=self.n_feature_columns):
            for factor in pair:
                steps[factor, column] = units[factor] / units[column]
        return steps

    def _split(self, X: pd.DataFrame) -> list[pd.Series]:
        return [values for name, feature in self.features.items() for values in feature.split(X[name])]

    def _cluster_totals(self) -> list[tuple[int, int]]:
        """The pairs whose products are the cluster's cores and memory."""
        nodes = self.with_role(Role.NODES)[:1]
        per_node = self.with_role(Role.CORES)[:1] + self.with_role(Role.MEMORY)[:1]
        return [pair for pair in product(nodes, per_node) if all(self.columns[each].varies for each in pair)]

    def _pairs_to_multiply(self, values: list[pd.Series]) -> list[tuple[int, int]]:
        positive = [index for index in np.flatnonzero(self.units()) if values[index].min() > 0]
        factors = [int(index) for index in positive if values[index].nunique() >= MIN_VALUES_FOR_PRODUCTS]
        if len(factors) > MAX_FEATURES_FOR_PRODUCTS:
            return []
        return list(combinations(factors, 2))


def _product(first: pd.Series, second: pd.Series) -> pd.Series:
    return first.astype(float) * second.astype(float)


def distinct_rows(Z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the distinct settings among encoded configurations.

    Args:
        Z: encoded configurations, one in each row.

    Returns:
        The distinct rows, sorted, and the index among them of each row of Z.
    """
    distinct, index = np.unique(Z, axis=0, return_inverse=True)
    return distinct, index.ravel()


def rows_in(Z: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tell which encoded configurations occur among others.

    Args:
        Z: encoded configurations, one in each row.
        others: more of them, from the same encoder.

    Returns:
        For each row of Z, whether it equals a row of `others`.
    """
    known = {tuple(row) for row in others}
    return np.array([tuple(row) in known for row in Z], dtype=bool)
