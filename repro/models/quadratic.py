"""The model of Rizvandi et al. 2012 (Eq. 2), for any numeric features.

cycles = a0 + a1 M + a2 M² + a3 R + a4 R²
"""

from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin
from statsmodels.regression.linear_model import OLS

from repro.errors import InputError
from repro.models.tables import numbers

Term = tuple[int, ...]  # the positions of the features that are multiplied: () is the constant


class Quadratic(RegressorMixin, BaseEstimator):
    """Least squares on a constant, each feature and its square; with `interactions`, their products too.

    Features are standardised for the solver, since the square of a size in bytes would swamp the
    other columns. Coefficients are given for the features as they came.
    """

    def __init__(self, interactions: bool = False) -> None:
        self.interactions = interactions

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        X = pd.DataFrame(X)
        self.features_, values = list(X.columns), _numeric(X)
        positions = range(X.shape[1])
        self.terms_: list[Term] = [(), *(term for i in positions for term in ((i,), (i, i)))]
        self.terms_ += list(combinations(positions, 2)) if self.interactions else []
        self._require_settings(values)
        self.centre_, self.scale_ = values.mean(axis=0), values.std(axis=0)
        design = self._design(X)
        if np.linalg.matrix_rank(design, rtol=1e-9) < len(self.terms_):
            raise InputError(
                f"In these runs {', '.join(map(str, self.features_))} change together, so the quadratic "
                "cannot tell their effects apart. Add settings that vary one at a time, or drop a feature."
            )
        self.results_ = OLS(np.asarray(y, dtype=float), design).fit()
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        return self._design(X) @ self.results_.params

    def interval(self, X: pd.DataFrame, level: float, of: str = "run") -> np.ndarray:
        """The prediction interval of one new run, or with of="mean" the confidence interval of the mean."""
        self._require_residuals()
        return self.results_.get_prediction(self._design(X)).conf_int(obs=of == "run", alpha=1 - level)

    def chance_below(self, X: pd.DataFrame, limit: float) -> np.ndarray:
        self._require_residuals()
        prediction = self.results_.get_prediction(self._design(X))
        return stats.t.cdf(
            limit, self.results_.df_resid, prediction.predicted_mean, prediction.se_obs + 1e-300
        )

    def coefficients(self, level: float) -> pd.DataFrame:
        """Each term's coefficient, with its standard error, confidence interval and p-value."""
        self._require_residuals()
        test = self.results_.t_test(self._to_raw())
        low, high = test.conf_int(alpha=1 - level).T
        columns = {"coefficient": test.effect, "std_error": test.sd, "low": low, "high": high}
        return pd.DataFrame({**columns, "p_value": test.pvalue}, index=pd.Index(self._names(), name="term"))

    def formula(self) -> str:
        constant, *others = self._to_raw() @ self.results_.params
        names = self._names()[1:]
        terms = [
            f"{'-' if a < 0 else '+'} {abs(a):.4g} {name}" for a, name in zip(others, names, strict=True)
        ]
        return " ".join([f"{constant:.4g}", *terms])

    def _design(self, X: pd.DataFrame) -> np.ndarray:
        """The paper's matrix H (Eq. 3), of standardised features."""
        z = (_numeric(pd.DataFrame(X)[self.features_]) - self.centre_) / self.scale_
        return np.column_stack([z[:, list(term)].prod(axis=1) for term in self.terms_])

    def _to_raw(self) -> np.ndarray:
        """The matrix that turns standardised coefficients into raw ones: each term, multiplied out."""
        matrix = np.zeros((len(self.terms_), len(self.terms_)))
        for column, term in enumerate(self.terms_):
            for size in range(len(term) + 1):
                for kept in combinations(range(len(term)), size):
                    centres = [-self.centre_[i] for place, i in enumerate(term) if place not in kept]
                    row = self.terms_.index(tuple(term[place] for place in kept))
                    matrix[row, column] += np.prod(centres) / self.scale_[list(term)].prod()
        return matrix

    def _names(self) -> list[str]:
        def name(term: Term) -> str:
            parts = [str(self.features_[i]) for i in term]
            return f"{parts[0]}²" if len(set(term)) < len(term) else " × ".join(parts)

        return [name(term) or "constant" for term in self.terms_]

    def _require_settings(self, values: np.ndarray) -> None:
        if (settings := len(np.unique(values, axis=0))) < len(self.terms_):
            raise InputError(
                f"The quadratic has {len(self.terms_)} terms, so it needs at least as many distinct settings "
                f"of {', '.join(map(str, self.features_))}; these runs have {settings}. Repeats do not count."
            )
        for name, column in zip(self.features_, values.T, strict=True):
            if (count := len(np.unique(column))) < 3:
                raise InputError(
                    f"A quadratic in {name} needs at least 3 distinct values of it; these runs have {count}. "
                    "Add settings, or leave that feature out."
                )

    def _require_residuals(self) -> None:
        if self.results_.df_resid < 1:
            raise InputError(
                f"{len(self.terms_)} runs fit {len(self.terms_)} terms exactly, which says nothing about "
                "the noise. Intervals need at least one more run."
            )


def _numeric(table: pd.DataFrame) -> np.ndarray:
    return np.column_stack(
        [numbers(table[name], "The quadratic takes numeric features only.") for name in table]
    )
