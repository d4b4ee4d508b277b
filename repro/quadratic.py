"""The model of Rizvandi et al. 2012 (Eq. 2), for any numeric features.

cycles = a0 + a1 M + a2 M² + a3 R + a4 R²

In the paper, M is the number of mappers and R the number of reducers. The notebooks fit it from a formula, which
a reader can edit. `Quadratic` is the same model for `repro.fit` and the commands.
"""

import re
from collections.abc import Sequence
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from statsmodels.regression.linear_model import OLS, PredictionResults

from repro.errors import InputError, choices
from repro.model import Model
from repro.tables.values import numbers

MIN_DISTINCT_VALUES = 3  # of each feature, since it takes three points to fix a parabola
RANK_TOLERANCE = 1e-7  # A singular value under this share of the largest is taken as a rounding error.
MIN_STD_ERROR = 1e-300  # An exact fit has a standard error of 0, at which the t distribution is undefined.

# The positions of the features that a term multiplies: () is the constant, and (0, 0) the first one's square.
Term = tuple[int, ...]


def formula_terms(features: Sequence[str]) -> str:
    """Write the right-hand side of Eq. 2 for statsmodels, as in "mappers + I(mappers**2) + ...".

    Args:
        features: names that can stand in a formula, as those of a study can.
    """
    return " + ".join(f"{name} + I({name}**2)" for name in features)


def require_features(terms: str, features: Sequence[str]) -> None:
    """Check that each name in a formula, other than that of a function or an argument, is one of the features."""
    for name in re.findall(r"(?<![\w.'\"])[^\W\d]\w*\b(?!\s*[(.]|=[^=])", terms):
        if name not in [*features, "True", "False"]:
            raise InputError(
                f'terms has "{name}", which is not one of the features. {choices(name, features)}'
            )


def design_matrix(settings: pd.DataFrame) -> np.ndarray:
    """Build the matrix H of Eq. 3, with a column for each term, from standardised features."""
    values = settings.to_numpy(dtype=float)
    standardised = (values - values.mean(axis=0)) / np.where(np.ptp(values, axis=0), values.std(axis=0), 1)
    return _columns(standardised, _list_terms(len(settings.columns), interactions=False))


def rank(design: np.ndarray) -> int:
    """Count the independent columns of a matrix."""
    return int(np.linalg.matrix_rank(design, rtol=RANK_TOLERANCE)) if design.size else 0


def fixes_every_term(design: np.ndarray) -> bool:
    """Tell whether the rows of a matrix H decide all of its coefficients, whatever the units of its columns."""
    sizes = np.abs(design).max(axis=0)
    return bool(sizes.all() and np.isfinite(sizes).all()) and rank(design / sizes) == len(sizes)


def can_be_fitted(settings: pd.DataFrame, spare: int = 0) -> bool:
    """Tell whether some runs' features fix every coefficient of Eq. 2, with `spare` more distinct settings."""
    if settings.empty:
        return False
    design = design_matrix(settings.drop_duplicates())
    setting_count, term_count = design.shape
    return fixes_every_term(design) and setting_count >= term_count + spare


class Quadratic(Model):
    """Least squares on a constant, each feature and each feature's square.

    The solver gets standardised features, because the square of a size in bytes is far larger than the
    other columns. The coefficients are reported for the features in their original units.

    Args:
        interactions: whether to add the product of each pair of features.

    Attributes:
        terms_: the terms, in the order of the coefficients.
        results_: statsmodels' result, for the standardised features.
    """

    has_own_intervals = True
    compared_by_default = True

    def __init__(self, interactions: bool = False) -> None:
        self.interactions = interactions

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        X = pd.DataFrame(X)
        values = _numeric_values(X)
        self.features_ = list(X.columns)
        self.terms_ = _list_terms(len(self.features_), self.interactions)
        self._require_enough_settings(values)
        self.centre_ = values.mean(axis=0)
        self.scale_ = values.std(axis=0)
        design = self._design_matrix(X)
        if rank(design) < len(self.terms_):
            raise InputError(
                f"In these runs {', '.join(map(str, self.features_))} change together, so the quadratic "
                "cannot tell their effects apart. Add settings that vary one at a time, or drop a feature."
            )
        self.results_ = OLS(np.asarray(y, dtype=float), design).fit()
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self._design_matrix(X) @ self.results_.params

    def interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        return self._prediction(X).conf_int(obs=True, alpha=1 - level)

    def mean_interval(self, X: pd.DataFrame, level: float) -> np.ndarray:
        return self._prediction(X).conf_int(obs=False, alpha=1 - level)

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        prediction = self._prediction(X)
        std_error = prediction.se_obs + MIN_STD_ERROR
        return stats.t.cdf(limit, df=self.results_.df_resid, loc=prediction.predicted_mean, scale=std_error)

    def coefficients(self, level: float) -> pd.DataFrame:
        self._require_residuals()
        test = self.results_.t_test(self._unscaling_matrix())
        low, high = test.conf_int(alpha=1 - level).T
        names = [self._term_name(term) for term in self.terms_]
        return pd.DataFrame(
            {
                "coefficient": test.effect,
                "std_error": test.sd,
                "low": low,
                "high": high,
                "p_value": test.pvalue,
            },
            index=pd.Index(names, name="term"),
        )

    def formula(self) -> str:
        coefficients = self._unscaling_matrix() @ self.results_.params
        text = f"{coefficients[0]:.4g}"
        for coefficient, term in zip(coefficients[1:], self.terms_[1:], strict=True):
            sign = "-" if coefficient < 0 else "+"
            text += f" {sign} {abs(coefficient):.4g} {self._term_name(term)}"
        return text

    def _prediction(self, X: pd.DataFrame) -> PredictionResults:
        self._require_residuals()
        return self.results_.get_prediction(self._design_matrix(X))

    def _design_matrix(self, X: pd.DataFrame) -> np.ndarray:
        """The matrix H of Rizvandi et al. 2012 (Eq. 3), of standardised features."""
        values = _numeric_values(pd.DataFrame(X)[self.features_])
        return _columns((values - self.centre_) / self.scale_, self.terms_)

    def _unscaling_matrix(self) -> np.ndarray:
        """The matrix that turns coefficients of standardised features into those of the original features.

        Each column is one term, multiplied out. For a centre c and a scale s, the square ((x - c) / s)²
        gives c² / s² to the constant, -2c / s² to x, and 1 / s² to x².
        """
        matrix = np.zeros((len(self.terms_), len(self.terms_)))
        for column, term in enumerate(self.terms_):
            scale = self.scale_[list(term)].prod()
            for kept, replaced in _splits(term):
                row = self.terms_.index(kept)
                matrix[row, column] += np.prod(-self.centre_[list(replaced)]) / scale
        return matrix

    def _term_name(self, term: Term) -> str:
        if not term:
            return "constant"
        names = [str(self.features_[position]) for position in term]
        is_square = len(set(term)) < len(term)
        return f"{names[0]}²" if is_square else " × ".join(names)

    def _require_enough_settings(self, values: np.ndarray) -> None:
        n_settings = len(np.unique(values, axis=0))
        if n_settings < len(self.terms_):
            raise InputError(
                f"The quadratic has {len(self.terms_)} terms, so it needs at least as many distinct settings "
                f"of {', '.join(map(str, self.features_))}; these runs have {n_settings}. Repeats do not count."
            )
        for name, column in zip(self.features_, values.T, strict=True):
            n_values = len(np.unique(column))
            if n_values < MIN_DISTINCT_VALUES:
                raise InputError(
                    f"A quadratic in {name} needs at least {MIN_DISTINCT_VALUES} distinct values of it; "
                    f"these runs have {n_values}. Add settings, or leave that feature out."
                )

    def _require_residuals(self) -> None:
        if self.results_.df_resid < 1:
            raise InputError(
                f"{len(self.terms_)} runs fit {len(self.terms_)} terms exactly, which says nothing about "
                "the noise. Intervals need at least one more run."
            )


def _columns(values: np.ndarray, terms: list[Term]) -> np.ndarray:
    return np.column_stack([values[:, list(term)].prod(axis=1) for term in terms])


def _list_terms(n_features: int, interactions: bool) -> list[Term]:
    terms: list[Term] = [()]
    for position in range(n_features):
        terms.append((position,))
        terms.append((position, position))
    if interactions:
        terms.extend(combinations(range(n_features), 2))
    return terms


def _splits(term: Term) -> list[tuple[Term, Term]]:
    """Every way to divide a term's factors into those that are kept and those replaced by their centre."""
    splits: list[tuple[Term, Term]] = [((), ())]
    for factor in term:
        with_factor_replaced = [(kept, (*replaced, factor)) for kept, replaced in splits]
        with_factor_kept = [((*kept, factor), replaced) for kept, replaced in splits]
        splits = with_factor_replaced + with_factor_kept
    return splits


def _numeric_values(table: pd.DataFrame) -> np.ndarray:
    advice = "The quadratic takes numeric features only."
    return np.column_stack([numbers(table[name], advice) for name in table])
