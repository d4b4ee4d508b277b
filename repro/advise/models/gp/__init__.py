"""The default model: an average over scaling laws, each with a Gaussian process (GP) for what it leaves.

docs/auto.md describes it for users. This header is for a reader who wants to check the code against
a textbook. "R&W" is Rasmussen and Williams 2006, whose symbols the code follows where it can.

Notation:
    X        a table of configurations, with a column for each feature
    setting  one distinct configuration. Its runs are its repeats
    Z        the encoded settings, n x d. One row is z
    y        the transformed target of each setting: about the logarithm of the measured one
    r        the number of runs of each setting (`n_runs`)
    f        the noise-free y as a function of z. It is a GP with mean m(z) and kernel k(z, z')
    sigma^2  the variance of the noise of one run (`noise_variance`)
    s        each setting's own factor on that variance (`outlier_scale`). It is large for an outlier
    K        the covariance of y, n x n: k(Z, Z) + diag(sigma^2 s / r)
    L        the Cholesky factor of K, so that K = L L^T
    alpha    K^-1 y
    theta    the hyperparameters, as logarithms: the kernel's amplitudes and inverse lengths, and sigma
    u        theta in coordinates in which its prior is standard normal
    C, w     the number of GPs that are averaged (the components), and their weights

From a table to a prediction (estimator.py calls these steps, and single_job.py has 2 to 8 in order):
    1. encoding.py          Standardise the logarithm of each numeric feature, and number the categories
       column_coding.py     (both files). An instance type becomes its vCPUs, memory, generation and so on.
       target_transform.py  Take the logarithm of the target.
    2. repeats.py           Merge the repeats of each setting into a winsorised mean.
    3. scaling_law.py       m(z) is a scaling law: start-up + work * size / nodes, or a variant of that.
       particles.py         Draw laws from their posterior, by sequential Monte Carlo.
    4. kernel.py            k is a constant, plus a linear, a squared-exponential and a Matérn 3/2 term for
                            each feature, plus a term for the same setting, plus a Matérn 5/2 term with
                            one length for each feature (R&W, section 4.2).
       law_gps.py           Join the laws and the kernels.
       measured_range.py    Beyond the runs, only the law goes on, with an error that grows with the distance.
    5. prior.py             theta has a normal prior. s has an inverse-gamma one, as in Student-t noise.
       likelihood.py        The marginal likelihood and its gradient (R&W, section 5.4.1).
       hyperparameters.py   Find the maximum a posteriori (MAP) theta and s. With few settings, also draw
                            theta around it: importance sampling from a Laplace approximation.
       law_fit.py           Alternate between the laws of step 3 and theta.
    6. posterior.py         Condition each GP on y (R&W, Algorithm 2.1). Its overall variance is uncertain,
                            as in a Student-t process (Shah et al. 2014). Weight the GPs by their marginal
                            likelihoods, which is Bayesian model averaging.
    7. tree_correction.py   With many settings, fit extremely randomised trees to the leave-one-out
                            residuals (R&W, section 5.4.2), and add their prediction.
       forest_average.py    With few settings and many parameters, average the GPs with such trees.
    8. calibration.py       Fit the width and tails of the intervals to the held-out residuals.
    9. predictive.py        One new run follows a mixture of Student-t distributions. Its quantiles are
                            transformed back through step 1.
       outlier_record.py    Intervals and chances also count the outliers that step 2 winsorised.

A job with few runs can also borrow from other jobs:
    job_curves.py           A hierarchical GP gives each known job a curve over the features.
    multi_job.py            Each such curve is the mean m(z) of one component. Step 6 weights them.
    borrowing.py            Average that posterior with the job's own, by their evidence.

plan/expected_gain.py chooses the next run from the same posterior: by variance reduction (Cohn et al.
1996), or by a Monte Carlo estimate of the chance of being near the best. It does not use expected
improvement.

What comes from no textbook:
    - The constants marked "Tuned". They are free choices that were made while the model was developed on
      the public data sets C3O, ALOJA, Scout and Bell, so its errors there are optimistic
      (docs/accuracy.md). The comment on each gives its meaning, not a derivation. The other constants are
      limits on time and memory, numerical guards and rules of thumb.
    - The choice of the kernel's terms, the laws' forms and priors, the error beyond the runs, steps 7 and 8,
      and the components in multi_job.py.
    - Three departures from Bayes' rule. The weights of one job's components are tempered. Repeats are only
      a lower limit on sigma. The degrees of freedom of a prediction are fixed or come from step 8, and
      are not those of the Student-t process.

References:
    Cohn, Ghahramani and Jordan 1996. Active Learning with Statistical Models. JAIR 4.
    Del Moral, Doucet and Jasra 2006. Sequential Monte Carlo Samplers. JRSS B 68.
    Rasmussen and Williams 2006. Gaussian Processes for Machine Learning. MIT Press.
    Shah, Wilson and Ghahramani 2014. Student-t Processes as Alternatives to Gaussian Processes. AISTATS.
"""
