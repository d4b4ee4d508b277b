"""Cross-validation that holds out all the repeats of a setting together.

A setting is one combination of a job and the values of the features. If its repeats were on both sides of
a fold, the error would measure only the noise between repeats.
"""

import logging
import time
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import GroupKFold

from repro.advise.models.adapter import as_model
from repro.errors import InputError

MAX_FOLDS = 10  # The usual number. With fewer settings, each setting is a fold.
QUIET_S = 4  # A cross-validation that takes longer logs its progress at about this interval.

logger = logging.getLogger(__name__)


def setting_ids(inputs: pd.DataFrame) -> pd.Series:
    """Number the distinct settings, in the order in which they first appear.

    Args:
        inputs: the job's column, if there is one, and the features.

    Returns:
        The number of each run's setting.
    """
    return inputs.groupby(list(inputs), observed=True, sort=False).ngroup()


def predict_held_out(
    estimator: Any, X: pd.DataFrame, y: pd.Series, input_columns: list[str], seed: int
) -> pd.Series:
    """Predict each run with a copy of the estimator that has not seen the run's setting.

    Args:
        estimator: a `Model` or another scikit-learn regressor.
        X: the table that the estimator learns from.
        y: each run's target.
        input_columns: the columns of `X` that make up a setting. The estimator predicts from these alone.
        seed: fixes the folds.

    Returns:
        A prediction for each run. It is NaN if the run cannot be predicted while it is held out, such as
        the only run of a job.

    Raises:
        InputError: if there are too few settings.
    """
    settings = setting_ids(X[input_columns])
    n_settings = settings.nunique()
    if n_settings < 2:
        raise InputError("Cross-validation needs at least 2 distinct settings.")
    folds = GroupKFold(min(MAX_FOLDS, n_settings), shuffle=True, random_state=seed)
    predicted = pd.Series(np.nan, y.index)
    last_report = time.monotonic()
    for fold, (train, test) in enumerate(folds.split(X, groups=settings), start=1):
        if time.monotonic() - last_report > QUIET_S:
            logger.info("Cross-validating %s: fold %d of %d.", type(estimator).__name__, fold, folds.n_splits)
            last_report = time.monotonic()
        try:
            model = as_model(clone(estimator).fit(X.iloc[train], y.iloc[train]))
        except InputError as error:
            raise InputError(f"Too few settings to cross-validate. With some held out: {error}") from None
        held_out = X.iloc[test][input_columns]
        held_out = held_out[model.can_predict(held_out)]
        if not held_out.empty:
            predicted[held_out.index] = model.predict(held_out)
    if predicted.isna().all():
        raise InputError("Too few settings to cross-validate: none can be predicted from the others.")
    return predicted
