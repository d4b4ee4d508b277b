"""The priors on the hyperparameters: what is typical of a job before any of its runs is seen.

Every constant here but the bounds was tuned on public data. kernel.py defines the terms and the order of theta.
"""

import numpy as np

from repro.advise.models.gp.encoding import Encoder
from repro.advise.models.gp.kernel import ZeroMeanGPs
from repro.tables.roles import Role

# The prior's medians. That of a feature's linear amplitude is its effect, from column_coding.py.
# Tuned: the smooth amplitude over the linear one. Most curves are bent.
SMOOTH_TO_LINEAR = 1.0
# Tuned: the rough amplitude over the linear one. Few curves have local bumps.
ROUGH_TO_LINEAR = 0.06
# Tuned: a setting has little effect of its own, beyond that of its features.
SAME_SETTING_AMPLITUDE = 0.008
# Tuned: features interact.
INTERACTION_AMPLITUDE = 0.3
# Tuned: an interaction changes slowly, over about three standard deviations of a feature.
INVERSE_LENGTH = 0.3
# Tuned: sigma. Repeats differ by about 1.5%.
NOISE_SD = 0.015

# The medians for what a scaling law leaves. The first three are factors on a feature's effect.
# Tuned: the law has the slope, so the line is nearly absent.
RESIDUAL_LINEAR = 0.005
# Tuned: the law may miss a bend.
RESIDUAL_SMOOTH = 0.4
# Tuned: it misses less along the input's size. A larger value would hide the growth that the runs show.
RESIDUAL_SMOOTH_OF_SIZE = 0.01
# Tuned: the rough amplitude over the smooth one.
RESIDUAL_ROUGH = 0.1
# Tuned: the law has the usual interaction, size / nodes.
RESIDUAL_INTERACTION = 0.06
# Tuned: what it leaves changes a little faster than a whole curve.
RESIDUAL_INVERSE_LENGTH = 0.4
# Tuned: sigma. Runs differ by a few percent.
RESIDUAL_NOISE_SD = 0.025
# Tuned: it replaces RESIDUAL_INTERACTION if only one feature varies. The term is then one more bend.
LONE_INTERACTION = 0.08

# With many parameters, a few matter much and the others hardly at all.
# Tuned: the factor on the median effect of each.
SPARSE_EFFECT = 0.1
# Tuned: those that matter tend to interact, as the disk and the network do.
SPARSE_INTERACTION = 0.25
# Tuned: the median inverse length is this over the number of parameters.
SPARSE_INVERSE_LENGTHS = 1.1
# Tuned: it replaces RELEVANCE_SD, so that one parameter can have many times the median effect.
SPARSE_RELEVANCE_SD = 1.5

# The elements of theta vary together through common factors. These are the factors' standard deviations.
# Tuned: one factor scales all amplitudes and the noise, because some jobs vary more than others.
OVERALL_SD = 0.7
# Tuned: one scales all but the linear terms, because some jobs are further from a power law.
IRREGULARITY_SD = 0.9
# Tuned: one for each feature scales its terms, because some features do not matter.
RELEVANCE_SD = 0.45

# Each element of theta also varies on its own, with these standard deviations.
# Tuned: that of an amplitude.
OWN_AMPLITUDE_SD = 0.45
# Tuned: that of an inverse length.
OWN_LENGTH_SD = 0.3
# Tuned: that of sigma and of the same-setting amplitude, which differ most from job to job.
OWN_NOISE_SD = 0.9

# Tuned: the degrees of freedom of the noise. With so few, an outlier gets a large s and hardly moves f.
NOISE_DF = 4

# theta is clipped to these bounds, so that K stays well conditioned.
THETA_BOUNDS = (-12, 3)


class Prior:
    """The normal prior on theta: theta = mean + cholesky @ u, where u is standard normal.

    Args:
        categorical: whether each column of Z is a category, d.
        medians: the median of each hyperparameter, in the order of theta.
        relevance_sd: how much the columns may differ in how much they matter.
    """

    def __init__(self, categorical: np.ndarray, medians: np.ndarray, relevance_sd: float) -> None:
        self.categorical = categorical
        self.mean = np.log(medians)
        self.cholesky = np.linalg.cholesky(_covariance(len(categorical), relevance_sd))

    @classmethod
    def of_whole_curve(cls, encoder: Encoder) -> "Prior":
        """Return the prior of a GP that models all of y."""
        medians = _like_theta(
            encoder.n_columns,
            linear=encoder.effects,
            smooth=SMOOTH_TO_LINEAR * encoder.effects,
            rough=ROUGH_TO_LINEAR * encoder.effects,
            same=SAME_SETTING_AMPLITUDE,
            interaction=INTERACTION_AMPLITUDE,
            lengths=INVERSE_LENGTH,
            noise=NOISE_SD,
        )
        return cls(encoder.categorical, medians, RELEVANCE_SD)

    @classmethod
    def of_residuals(cls, encoder: Encoder, law_columns: list[int]) -> "Prior":
        """Return the prior of a GP that models what a scaling law in these columns leaves of y."""
        linear = encoder.effects.copy()
        smooth = SMOOTH_TO_LINEAR * encoder.effects
        linear[law_columns] *= RESIDUAL_LINEAR
        smooth[law_columns] *= RESIDUAL_SMOOTH
        sizes = encoder.with_role(Role.SIZE)
        smooth[sizes] = RESIDUAL_SMOOTH_OF_SIZE * encoder.effects[sizes]
        varying = [index for index, column in enumerate(encoder.columns) if column.varies]
        interaction = RESIDUAL_INTERACTION if len(varying) > 1 else LONE_INTERACTION
        if varying == sizes:
            interaction = SAME_SETTING_AMPLITUDE
        inverse_length = RESIDUAL_INVERSE_LENGTH
        relevance_sd = RELEVANCE_SD
        if encoder.has_many_parameters:
            parameters = encoder.with_role(Role.OTHER)
            linear[parameters] *= SPARSE_EFFECT
            smooth[parameters] *= SPARSE_EFFECT
            interaction = SPARSE_INTERACTION
            inverse_length = SPARSE_INVERSE_LENGTHS / encoder.n_parameters
            relevance_sd = SPARSE_RELEVANCE_SD
        medians = _like_theta(
            encoder.n_columns,
            linear=linear,
            smooth=smooth,
            rough=RESIDUAL_ROUGH * smooth,
            same=SAME_SETTING_AMPLITUDE,
            interaction=interaction,
            lengths=inverse_length,
            noise=RESIDUAL_NOISE_SD,
        )
        return cls(encoder.categorical, medians, relevance_sd)

    @property
    def size(self) -> int:
        """The number of elements of theta."""
        return len(self.mean)

    def theta(self, u: np.ndarray) -> np.ndarray:
        """Return theta for one vector u, or for each row of u."""
        return (self.mean + u @ self.cholesky.T).clip(*THETA_BOUNDS)

    def gps(self, u: np.ndarray) -> ZeroMeanGPs:
        """Return a GP for one vector u, or for each row of u."""
        return ZeroMeanGPs(self.categorical, self.theta(u))


def outlier_prior_loss(log_outlier_scale: np.ndarray) -> tuple[float, np.ndarray]:
    """Return minus the log prior density of log(s), up to a constant, and its gradient.

    Each s is inverse-gamma with shape and scale NOISE_DF / 2. Normal noise whose variance is multiplied by
    such an s follows Student's t with NOISE_DF degrees of freedom.
    """
    inverse = np.exp(-log_outlier_scale)
    loss = NOISE_DF / 2 * (log_outlier_scale + inverse).sum()
    gradient = NOISE_DF / 2 * (1 - inverse)
    return loss, gradient


def _covariance(d: int, relevance_sd: float) -> np.ndarray:
    """The covariance of theta, as a factor model. The loadings were tuned too."""
    overall = _like_theta(d, linear=1, smooth=1, rough=1, same=1, interaction=1, lengths=0, noise=1)
    irregularity = _like_theta(d, linear=0, smooth=0.5, rough=1, same=1, interaction=1, lengths=0.3, noise=1)
    factors = [OVERALL_SD * overall, IRREGULARITY_SD * irregularity]
    for feature in np.eye(d):
        relevance = _like_theta(
            d,
            linear=feature,
            smooth=feature,
            rough=feature,
            same=0,
            interaction=0,
            lengths=0.7 * feature,
            noise=0,
        )
        factors.append(relevance_sd * relevance)
    loadings = np.column_stack(factors)
    own_sd = _like_theta(
        d,
        linear=OWN_AMPLITUDE_SD,
        smooth=OWN_AMPLITUDE_SD,
        rough=OWN_AMPLITUDE_SD,
        same=OWN_NOISE_SD,
        interaction=OWN_AMPLITUDE_SD,
        lengths=OWN_LENGTH_SD,
        noise=OWN_NOISE_SD,
    )
    return loadings @ loadings.T + np.diag(own_sd**2)


def _like_theta(
    d: int,
    *,
    linear: np.ndarray | float,
    smooth: np.ndarray | float,
    rough: np.ndarray | float,
    same: float,
    interaction: float,
    lengths: np.ndarray | float,
    noise: float,
) -> np.ndarray:
    """A vector in the order of theta. One number stands for all d columns."""
    ones = np.ones(d)
    amplitudes = [linear * ones, smooth * ones, rough * ones, np.array([same, interaction])]
    return np.concatenate([*amplitudes, lengths * ones, [noise]])
