"""U-CHAMPION's estimator (Pettijohn et al. 2014, section 3.3): fill in a matrix of jobs by configurations.

log target[job, config] = a[job] + b[config] + U[job] . V[config]
"""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr
from sklearn.base import BaseEstimator, RegressorMixin

from repro.errors import InputError

# Ridge penalties on U and V, in standard deviations of what a and b leave. Each starts from the one before,
# which keeps alternating least squares out of the poor minima that a sparse matrix has under a weak penalty.
PENALTIES = (3, 1, 0.3, 0.1)
MOST_RANK, FOLDS, SWEEPS = 8, 5, 20
Cells = tuple[np.ndarray, np.ndarray, np.ndarray]  # rows, columns, values
Factors = tuple[np.ndarray, np.ndarray]  # [a U] and [b V]


class UV(RegressorMixin, BaseEstimator):
    """Regularised UV decomposition, with the rank and penalty that best predict held-out cells.

    The column `job` names the rows, and each distinct setting of the other columns is a column of the
    matrix. So it can predict a job only at a configuration that some job has run.
    """

    def __init__(self, job: str = "job", seed: int = 0) -> None:
        self.job, self.seed = job, seed

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        y = np.asarray(y, dtype=float)
        if (y <= 0).any():
            raise InputError(
                f"UV decomposition works on logarithms, so it cannot take a target of {y.min():g}."
            )
        self.log_, self.features_ = True, [name for name in X if name != self.job]
        self.jobs_ = pd.Index(X[self.job].drop_duplicates().sort_values(key=lambda jobs: jobs.astype(str)))
        self.configs_ = pd.MultiIndex.from_frame(X[self.features_]).unique().sort_values()
        if len(self.jobs_) < 2:
            raise InputError("UV decomposition borrows from other jobs, so it needs the runs of at least 2.")
        means = pd.Series(np.log(y)).groupby(list(self._places(X))).mean()
        rows, columns = (means.index.get_level_values(level).to_numpy() for level in (0, 1))
        cells = (rows, columns, means.to_numpy())
        self.known_ = len(means) / len(self.jobs_) / len(self.configs_)
        links = (np.ones(len(rows)), (rows, len(self.jobs_) + columns))
        self.islands_ = connected_components(csr_array(links, [len(self.jobs_) + len(self.configs_)] * 2))[1]
        self.rank_, step = self._choose(cells)
        *_, self.factors_ = self._path(cells, self.rank_, PENALTIES[: step + 1])
        return self

    def knows(self, X: pd.DataFrame) -> np.ndarray:
        """Which rows it can predict: those whose job and configuration are linked by a chain of runs."""
        rows, columns = self._places(X)
        linked = self.islands_[rows] == self.islands_[len(self.jobs_) + columns]
        return (rows >= 0) & (columns >= 0) & linked

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        if not (known := self.knows(X)).all():
            first = ", ".join(f"{name}={value}" for name, value in X[~known].iloc[0].items())
            raise InputError(
                f"UV decomposition cannot predict {first}: some job must have run that configuration, and "
                "this job one that the others ran too."
            )
        return np.exp(_product(self.factors_, *self._places(X)))

    def formula(self) -> str:
        shape = f"{len(self.jobs_)} jobs × {len(self.configs_)} configurations"
        return f"UV of rank {self.rank_}, on {shape} with {self.known_:.1%} known"

    def _places(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        configs = pd.MultiIndex.from_frame(X[self.features_])
        return self.jobs_.get_indexer(X[self.job]), self.configs_.get_indexer(configs)

    def _choose(self, cells: Cells) -> tuple[int, int]:
        """The rank, and the place in PENALTIES. The search ends after two ranks that bring nothing."""
        rows, columns, values = cells
        fold = np.random.default_rng(self.seed).permutation(len(values)) % FOLDS
        errors: list[np.ndarray] = []
        for rank in range(min(MOST_RANK, len(self.jobs_) - 1, len(self.configs_) - 1) + 1):
            errors.append(np.zeros(len(PENALTIES)))
            for train in (fold != each for each in range(FOLDS)):
                test = ~train & np.isin(rows, rows[train]) & np.isin(columns, columns[train])
                if test.any():
                    path = self._path((rows[train], columns[train], values[train]), rank, PENALTIES)
                    errors[rank] += [
                        np.abs(_product(f, rows[test], columns[test]) - values[test]).sum() for f in path
                    ]
            best, step = np.unravel_index(np.argmin(np.round(errors, 6)), (rank + 1, len(PENALTIES)))
            if rank >= best + 2:
                break
        return int(best), int(step)

    def _path(self, cells: Cells, rank: int, penalties: Sequence[float]) -> Iterator[Factors]:
        """The factors under each penalty in turn, by alternating least squares."""
        rows, columns, values = cells
        shape, rng = (len(self.jobs_), len(self.configs_)), np.random.default_rng(self.seed)
        known, matrix = (csr_array((data, (rows, columns)), shape) for data in (np.ones(len(values)), values))
        by_column = (known.T.tocsr(), matrix.T.tocsr())

        # The offsets are solved directly, since alternating creeps when jobs share few configurations.
        incidence = hstack(
            [eye_array(size, format="csr")[at] for size, at in zip(shape, cells[:2], strict=True)]
        )
        offsets = lsqr(incidence, values, atol=1e-10, btol=1e-10)[0]
        scale = np.std(values - incidence @ offsets) + 1e-9
        v = np.column_stack([offsets[shape[0] :], np.zeros((shape[1], rank))])
        for penalty in penalties:
            v[:, 1:] += rng.normal(0, 0.1 * np.sqrt(scale), (shape[1], rank))  # zero would stay zero
            for _ in range(SWEEPS if rank else 1):
                u = _ridge(known, matrix, v, penalty * scale)
                v = _ridge(*by_column, u, penalty * scale)
            yield u, v.copy()


def _ridge(known: csr_array, matrix: csr_array, other: np.ndarray, penalty: float) -> np.ndarray:
    """Each row's offset and factors, by ridge regression on its known cells, with the columns' held fixed."""
    design = np.column_stack([np.ones(len(other)), other[:, 1:]])
    size = design.shape[1]
    grams = (known @ (design[:, :, None] * design[:, None, :]).reshape(-1, size**2)).reshape(-1, size, size)
    moments = matrix @ design - known @ (other[:, :1] * design)
    return np.linalg.solve(grams + np.diag([1e-9] + [penalty] * (size - 1)), moments[..., None])[..., 0]


def _product(factors: Factors, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    u, v = factors[0][rows], factors[1][columns]
    return u[:, 0] + v[:, 0] + (u[:, 1:] * v[:, 1:]).sum(axis=1)
