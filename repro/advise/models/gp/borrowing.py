"""Let a job with few runs borrow from other jobs, as far as they predict its own runs.

Each other job is a template: this job's scaling law, plus a curve that is fitted to what that law leaves of the
other job's runs. So along a feature that the other job never varied, its template is just the law. The templates
are the means of a second posterior, in which each is weighted by its marginal likelihood. Its kernel is

    k(z, z') = OWN_SD^2 * the job's own kernel + BLEND_SD^2 * the covariance of the curves over the jobs

The last term lets the job be a blend of the others, as in UV decomposition (explicit basis functions: R&W,
section 2.7). That posterior and the job's own are averaged by their evidence.

The job's runs cannot test a curve far from themselves. So along the cluster, the curves count only a little
beyond those runs, and not at all if it never varied. The job's own law goes on from there. The inputs of
different jobs are not comparable, so the effect of a size is never borrowed.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import linalg, special

from repro.advise.models.gp.encoding import Encoder, MeasuredRange, Settings, distinct_rows
from repro.advise.models.gp.process import (
    LEVEL_VARIANCE,
    Evidence,
    Expectation,
    Kernel,
    Posterior,
    Prediction,
    Prior,
)
from repro.tables.roles import Role

# A curve is fitted to a sample of this many settings. It bounds the time.
MAX_TEMPLATE_SETTINGS = 150
# Tuned: the prior probability that a job is unlike all the others.
CHANCE_OF_BEING_UNLIKE = 0.3
# Tuned: how far a job may differ from its template in ways of its own, and towards the other jobs.
OWN_SD = 0.35
BLEND_SD = 0.3
# Tuned: a job scatters this many times as much around a template as around a curve of its own.
SCATTER_RATIO = 1.7
# Tuned: the prior of a curve. It is not fitted, so it must leave room for any effect.
OF_OTHER_JOBS = Expectation(effect_factor=1, interaction=0.2, inverse_length=0.5, relevance_sd=0)
# The curves count up to this many times the span of the job's own runs beyond them.
REACH = 2


class Average:
    """A job's own posterior and the borrowed one, weighted by their evidence. It predicts as `Posterior` does.

    The two may have different encoders. Z then has the columns of the first, followed by those of the second.
    """

    def __init__(self, alone: Posterior, borrowed: Posterior) -> None:
        log_priors = np.log([CHANCE_OF_BEING_UNLIKE, 1 - CHANCE_OF_BEING_UNLIKE])
        weights = special.softmax(log_priors + np.array([alone.log_evidence, borrowed.log_evidence]))
        columns = [slice(alone.n_columns), slice(-borrowed.n_columns, None)]
        self._parts = list(zip(weights, [alone, borrowed], columns, strict=True))
        self.noise_variance = weights @ [alone.noise_variance, borrowed.noise_variance]

    def predict(self, Z: np.ndarray) -> Prediction:
        """Predict one new run of each row of Z, with the components of both posteriors."""
        predictions = [each.predict(Z[:, columns]) for _, each, columns in self._parts]
        return Prediction(
            np.concatenate([weight * each.weights for weight, each, _ in self._parts]),
            np.vstack([each.means for each in predictions]),
            np.vstack([each.sds for each in predictions]),
        )

    def covariance(self, Z: np.ndarray) -> np.ndarray:
        """Return the average covariance of f around a component's mean."""
        return np.sum(
            [weight * each.covariance(Z[:, columns]) for weight, each, columns in self._parts], axis=0
        )


JobPosterior = Posterior | Average


class TemplateKernel(Kernel):
    """The kernel above, from the job's own and a function that gives a row for each curve."""

    def __init__(self, own: Kernel, curves: Callable[[np.ndarray], np.ndarray]) -> None:
        self._own = own
        self._curves = curves
        self.scatter_variance = SCATTER_RATIO**2 * own.scatter_variance

    def __call__(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return self._shrunk(self._own(A, B)) + self._basis(A).T @ self._basis(B)

    def diagonal(self, Z: np.ndarray) -> np.ndarray:
        """Return the diagonal of k(Z, Z)."""
        return self._shrunk(self._own.diagonal(Z)) + (self._basis(Z) ** 2).sum(axis=0)

    def _shrunk(self, own: np.ndarray) -> np.ndarray:
        """The level stays as free as in the job's own kernel, so that the two evidences can be compared."""
        return LEVEL_VARIANCE + OWN_SD**2 * (own - LEVEL_VARIANCE)

    def _basis(self, Z: np.ndarray) -> np.ndarray:
        curves = self._curves(Z)
        return BLEND_SD * (curves - curves.mean(axis=0)) / np.sqrt(len(curves))


def fit_templates(encoder: Encoder, alone: Posterior, others: list[Settings], seed: int) -> Posterior:
    """Fit the posterior that has the other jobs as templates. `alone` and the `others` must be under this encoder."""
    jobs = [job.sample(MAX_TEMPLATE_SETTINGS, seed)[0] for job in others]
    own = alone.evidence
    sizes = encoder.with_role(Role.SIZE)
    curves = _fit_curves(encoder, alone, jobs)
    shown = [own.settings.Z]
    for job in jobs:
        is_borrowed = np.ptp(job.Z, axis=0) > 0
        is_borrowed[sizes] = False
        shown.append(alone.measured.clip(job.Z, REACH * is_borrowed))
    measured = MeasuredRange(encoder, np.vstack(shown))

    def templates(Z: np.ndarray) -> np.ndarray:
        """A row for each of the job's laws: one of the templates in turn, which that law continues."""
        edge = measured.clip(Z)
        laws_at_edge = alone.prior_means(edge)
        in_turn = np.resize(curves(edge), laws_at_edge.shape)
        return laws_at_edge.mean(axis=0) + in_turn + alone.prior_means(Z) - laws_at_edge

    evidence = Evidence(TemplateKernel(own.kernel, curves), own.settings, own.outlier_scales)
    log_likelihoods = evidence.log_likelihoods(templates(own.settings.Z))
    log_evidence = special.logsumexp(log_likelihoods, b=alone.weights)
    borrowed = Posterior(evidence, templates, special.softmax(log_likelihoods), measured, log_evidence)
    borrowed.width = alone.width
    return borrowed


def _fit_curves(
    encoder: Encoder, alone: Posterior, jobs: list[Settings]
) -> Callable[[np.ndarray], np.ndarray]:
    """Fit a GP to what the job's mean law leaves of each other job. Return their means, as a function of Z."""
    kernel = Prior(encoder, law_columns=[], expected=OF_OTHER_JOBS).typical
    sizes = encoder.with_role(Role.SIZE)
    own_Z = alone.evidence.settings.Z
    own_size = own_Z[:, sizes].mean(axis=0) if len(own_Z) else 0
    all_Z = []
    alphas = []
    for job in jobs:
        # The other job's middle size stands for this job's.
        Z = job.Z.copy()
        Z[:, sizes] += own_size - Z[:, sizes].mean(axis=0)
        evidence = Evidence(kernel, replace(job, Z=Z))
        law = alone.prior_means(Z).mean(axis=0, keepdims=True)
        all_Z.append(Z)
        alphas.append(evidence.residuals(law) @ evidence.L_inverse.T @ evidence.L_inverse)
    # Jobs often share settings, so the kernel is evaluated once for each distinct one.
    distinct, index = distinct_rows(np.vstack(all_Z))
    weights = np.zeros((len(distinct), len(jobs)))
    np.add.at(weights, index, linalg.block_diag(*alphas).T)

    def curves(Z: np.ndarray) -> np.ndarray:
        Z = Z.copy()
        Z[:, sizes] = own_size
        return weights.T @ kernel(distinct, Z)

    return curves
