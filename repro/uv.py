"""U-CHAMPION's estimator (Pettijohn et al. 2014, section 3.3): fill in a matrix of jobs by configurations.

log target[job, config] = a[job] + b[config] + U[job] . V[config]

a and b are the offsets, and U and V are the factors. The rank is the number of columns of U and of V.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import lsqr

from repro.errors import InputError
from repro.model import Model, TrainingData

# Ridge penalties on U and V, in standard deviations of the residuals of the offsets. Each fit starts from the
# one before. That keeps the search out of the poor minima that a sparse matrix has under a weak penalty.
PENALTIES = (3, 1, 0.3, 0.1)
MAX_RANK = 8  # Bounds the time of the search.
MAX_RANKS_WITHOUT_GAIN = 2  # The search ends after this number of ranks in a row that lower no error.
FOLDS = 5  # Each rank costs one fit for each fold.
SWEEPS = 20  # Rounds of alternating least squares under each penalty.
INITIAL_NOISE = 0.1  # The size of V's random start, as a share of a typical factor.
ERROR_DECIMALS = 6  # Errors are rounded, so that a tie goes to the lower rank and the stronger penalty.
SOLVER_TOLERANCE = 1e-10  # Tight, so that the factors do not fit the solver's error in the offsets.
MIN_PENALTY = 1e-9  # Keeps the equations solvable for a row with no known cell, and for an exact fit.


@dataclass(frozen=True)
class _Cells:
    """The known cells of the matrix: the row (job), the column (configuration) and the value of each."""

    rows: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    shape: tuple[int, int]

    def select(self, mask: np.ndarray) -> "_Cells":
        return _Cells(self.rows[mask], self.columns[mask], self.values[mask], self.shape)

    def to_sparse(self, values: np.ndarray) -> csr_array:
        return csr_array((values, (self.rows, self.columns)), self.shape)


@dataclass(frozen=True)
class _Decomposition:
    """`jobs` is the matrix [a U] and `configs` is [b V]: a column of offsets, followed by the factors."""

    jobs: np.ndarray
    configs: np.ndarray

    def predict(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        jobs = self.jobs[rows]
        configs = self.configs[columns]
        return jobs[:, 0] + configs[:, 0] + (jobs[:, 1:] * configs[:, 1:]).sum(axis=1)


class UV(Model):
    """Regularised UV decomposition, with the rank and penalty that best predict held-out cells.

    Each job is a row of the matrix, and each distinct configuration is a column. So the model can predict
    a job only at a configuration that some job has run.

    Args:
        job: the name of the column that tells jobs apart. All the other columns are features.
        seed: fixes the folds of the search, and the random start of the factors.
        fixed: a rank and a ridge penalty to use in place of the search.

    Attributes:
        rank_: the rank that the search chose.
    """

    borrows_from_other_jobs = True
    requires_job = True

    def __init__(self, job: str = "job", seed: int = 0, fixed: tuple[int, float] | None = None) -> None:
        self.job = job
        self.seed = seed
        self.fixed = fixed

    @classmethod
    def create(cls, data: TrainingData) -> Self:
        assert data.job is not None  # `requires_job` ensures this.
        return cls(data.job, data.seed)

    def fit(self, X: pd.DataFrame, y: ArrayLike) -> Self:
        y = np.asarray(y, dtype=float)
        if (y <= 0).any():
            raise InputError(
                f"UV decomposition works on logarithms, so it cannot take a target of {y.min():g}."
            )
        self.features_ = [name for name in X if name != self.job]
        self.jobs_ = pd.Index(X[self.job].drop_duplicates().sort_values(key=lambda jobs: jobs.astype(str)))
        self.configs_ = pd.MultiIndex.from_frame(X[self.features_]).unique().sort_values()
        if len(self.jobs_) < 2:
            raise InputError("UV decomposition borrows from other jobs, so it needs the runs of at least 2.")

        cells = self._average_repeats(X, np.log(y))
        self.share_known_ = len(cells.values) / len(self.jobs_) / len(self.configs_)
        self.job_components_, self.config_components_ = _components(cells)
        if self.fixed:
            self.rank_, ridge = self.fixed
            last = ridge / (_fit_offsets(cells)[1] + MIN_PENALTY)
            penalties: Sequence[float] = [*(penalty for penalty in PENALTIES if penalty > last), last]
        else:
            self.rank_, penalties = _choose_rank_and_penalties(cells, self.seed)
        self.decomposition_ = _decompose(cells, self.rank_, penalties, self.seed)[-1]
        return self

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        unpredictable = X[~self.can_predict(X)]
        if not unpredictable.empty:
            config = ", ".join(f"{name}={value}" for name, value in unpredictable.iloc[0].items())
            raise InputError(
                f"UV decomposition cannot predict {config}: some job must have run that configuration, and "
                "this job must share a configuration with the other jobs."
            )
        rows, columns = self._locate(X)
        return np.exp(self.decomposition_.predict(rows, columns))

    def can_predict(self, X: pd.DataFrame) -> np.ndarray:
        """Tell which rows have a job and a configuration that a chain of runs links."""
        rows, columns = self._locate(X)
        is_linked = self.job_components_[rows] == self.config_components_[columns]
        return (rows >= 0) & (columns >= 0) & is_linked

    def has_relative_errors(self) -> bool:
        return True

    def formula(self) -> str:
        shape = f"{len(self.jobs_)} jobs × {len(self.configs_)} configurations"
        return f"UV of rank {self.rank_}, on {shape} with {self.share_known_:.1%} known"

    def _locate(self, X: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """Each run's row and column in the matrix, or -1 for an unknown job or configuration."""
        rows = self.jobs_.get_indexer(X[self.job])
        columns = self.configs_.get_indexer(pd.MultiIndex.from_frame(X[self.features_]))
        return rows, columns

    def _average_repeats(self, X: pd.DataFrame, values: np.ndarray) -> _Cells:
        rows, columns = self._locate(X)
        means = pd.Series(values).groupby([rows, columns]).mean()
        return _Cells(
            rows=means.index.get_level_values(0).to_numpy(),
            columns=means.index.get_level_values(1).to_numpy(),
            values=means.to_numpy(),
            shape=(len(self.jobs_), len(self.configs_)),
        )


def require_options(rank: float | None, penalty: float | None, profiled: int, draws: int) -> None:
    """Check the parameters of a notebook that estimates a new job. None leaves a choice to the notebook."""
    if rank is not None and rank not in range(MAX_RANK + 1):
        raise InputError(f"rank is a whole number from 0 to {MAX_RANK}, not {rank}.")
    if penalty is not None and not 0 < penalty < np.inf:
        raise InputError(f"penalty is a number above 0, not {penalty}.")
    if min(profiled, draws) < 1:
        raise InputError("profiled and draws must each be at least 1.")


def _components(cells: _Cells) -> tuple[np.ndarray, np.ndarray]:
    """The connected component of each job and each configuration, in the graph whose edges are the cells."""
    n_jobs, n_configs = cells.shape
    n_nodes = n_jobs + n_configs
    edges = (cells.rows, n_jobs + cells.columns)
    graph = csr_array((np.ones(len(cells.rows)), edges), (n_nodes, n_nodes))
    _, labels = connected_components(graph)
    return labels[:n_jobs], labels[n_jobs:]


def _choose_rank_and_penalties(cells: _Cells, seed: int) -> tuple[int, Sequence[float]]:
    """The rank with the lowest cross-validated error, and PENALTIES up to the best one."""
    folds = np.random.default_rng(seed).permutation(len(cells.values)) % FOLDS
    max_rank = min(MAX_RANK, min(cells.shape) - 1)
    errors_by_rank = []
    for rank in range(max_rank + 1):
        errors_by_rank.append(_held_out_errors(cells, folds, rank, seed))
        errors = np.round(errors_by_rank, ERROR_DECIMALS)
        best_rank, best_penalty = np.unravel_index(errors.argmin(), errors.shape)
        if rank - best_rank >= MAX_RANKS_WITHOUT_GAIN:
            break
    return int(best_rank), PENALTIES[: best_penalty + 1]


def _held_out_errors(cells: _Cells, folds: np.ndarray, rank: int, seed: int) -> np.ndarray:
    """For each of PENALTIES, the sum of the absolute errors on held-out cells."""
    errors = np.zeros(len(PENALTIES))
    for fold in range(FOLDS):
        train = cells.select(folds != fold)
        is_predictable = np.isin(cells.rows, train.rows) & np.isin(cells.columns, train.columns)
        test = cells.select((folds == fold) & is_predictable)
        if len(test.values) == 0:
            continue
        for step, decomposition in enumerate(_decompose(train, rank, PENALTIES, seed)):
            predicted = decomposition.predict(test.rows, test.columns)
            errors[step] += np.abs(predicted - test.values).sum()
    return errors


def _decompose(cells: _Cells, rank: int, penalties: Sequence[float], seed: int) -> list[_Decomposition]:
    """The decomposition under each penalty in turn, by alternating least squares."""
    _, n_configs = cells.shape
    known = cells.to_sparse(np.ones(len(cells.values)))
    matrix = cells.to_sparse(cells.values)
    known_by_config = known.T.tocsr()
    matrix_by_config = matrix.T.tocsr()

    config_offsets, residual_sd = _fit_offsets(cells)
    scale = residual_sd + MIN_PENALTY
    configs = np.column_stack([config_offsets, np.zeros((n_configs, rank))])
    rng = np.random.default_rng(seed)
    sweeps = SWEEPS if rank > 0 else 1
    decompositions = []
    for penalty in penalties:
        # Factors that are all zero would stay zero, so each penalty starts with some noise.
        configs[:, 1:] += rng.normal(0, INITIAL_NOISE * np.sqrt(scale), (n_configs, rank))
        for _ in range(sweeps):
            jobs = _solve_rows(known, matrix, configs, penalty * scale)
            configs = _solve_rows(known_by_config, matrix_by_config, jobs, penalty * scale)
        decompositions.append(_Decomposition(jobs, configs.copy()))
    return decompositions


def _fit_offsets(cells: _Cells) -> tuple[np.ndarray, float]:
    """Fit value = a[job] + b[config], and return b and the standard deviation of the residuals.

    This is solved directly, because alternating converges slowly when jobs share few configurations.
    """
    n_jobs, n_configs = cells.shape
    job_indicators = eye_array(n_jobs, format="csr")[cells.rows]
    config_indicators = eye_array(n_configs, format="csr")[cells.columns]
    design = hstack([job_indicators, config_indicators])
    offsets = lsqr(design, cells.values, atol=SOLVER_TOLERANCE, btol=SOLVER_TOLERANCE)[0]
    residuals = cells.values - design @ offsets
    return offsets[n_jobs:], float(np.std(residuals))


def _solve_rows(known: csr_array, matrix: csr_array, fixed: np.ndarray, penalty: float) -> np.ndarray:
    """Find each row's offset and factors by ridge regression on its known cells.

    `known` is 1 in each known cell of `matrix`. `fixed` holds the offsets and factors of the columns.
    """
    fixed_offsets = fixed[:, :1]
    design = np.column_stack([np.ones(len(fixed)), fixed[:, 1:]])
    size = design.shape[1]
    # These are the normal equations of all the rows at once: (gram + ridge) solution = moment.
    outer_products = design[:, :, None] * design[:, None, :]
    grams = (known @ outer_products.reshape(-1, size**2)).reshape(-1, size, size)
    moments = matrix @ design - known @ (fixed_offsets * design)
    ridge = np.diag([MIN_PENALTY] + [penalty] * (size - 1))
    return np.linalg.solve(grams + ridge, moments[..., None])[..., 0]
