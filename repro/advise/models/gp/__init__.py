"""The default model: an average over scaling laws, with a Gaussian process (GP) for what each leaves.

docs/auto.md describes it for users. This header is for a reader who wants to check the code against
a textbook. "R&W" is Rasmussen and Williams 2006, whose symbols the code follows where it can.

Notation:
    X        a table of configurations, with a column for each feature
    setting  one distinct configuration. Its runs are its repeats
    Z        the encoded settings, n x d. One row is z
    y        the transformed target of each setting: about the logarithm of the measured one
    f        the noise-free y as a function of z. It is a GP with mean m(z) and kernel k(z, z')
    r, v     the number of runs of each setting, and the pooled variance of the repeats
    tau^2    the variance by which a setting's y scatters around f, beyond v / r
    s        each setting's own factor on its noise. It is large for an outlier
    K        the covariance of y, n x n: k(Z, Z) + diag(s (tau^2 + v / r))
    L        the Cholesky factor of K, so that K = L L^T
    theta    the hyperparameters, as logarithms: the kernel's amplitudes and inverse lengths, and tau
    u        theta in coordinates in which its prior is standard normal
    C        the number of means that are averaged (the components)

From a table to a prediction (estimator.py is the entry, and single_job.py has steps 2 to 8 in order):
    1. encoding.py          Standardise the logarithm of each numeric feature, and number the categories. An
                            instance type becomes its vCPUs, memory and so on. Take the target's logarithm.
    2. encoding.py          Merge the repeats of each setting into a winsorised mean.
    3. scaling_law.py       m(z) is a scaling law: start-up + work * size / nodes, or a variant of that.
                            Draw laws from their posterior, by sequential Monte Carlo (Del Moral et al. 2006).
    4. process.py           k is a constant, a linear and a Matérn 5/2 term for each column, and a Matérn 5/2
                            term of all columns (R&W, section 4.2).
    5. process.py           Find the most probable theta and s, given those laws (R&W, section 5.4.1). Then
                            repeat step 3 with them.
    6. process.py           Condition the GP of each law on y (R&W, Algorithm 2.1). Its overall variance is
                            uncertain, as in a Student-t process (Shah et al. 2014). Beyond the runs only the
                            law goes on, with an error that grows with the distance. One new run follows a
                            mixture of Student-t distributions.
    7. single_job.py        With many parameters, or more settings than a GP can take, average the GPs with
                            extremely randomised trees (Geurts et al. 2006).
    8. single_job.py        Widen the intervals until they hold the leave-one-out residuals (R&W, section 5.4.2).
    9. borrowing.py         If the job has few settings, fit a second posterior whose means are the other jobs'
                            curves. Average the two by their evidence, which is Bayesian model averaging.

plan/suggestion.py chooses the next run from the same posterior: by variance reduction (Cohn et al.
1996), or by a Monte Carlo estimate of the chance of being near the best.

What comes from no textbook:
    - The constants marked "Tuned". They are free choices that were made on the public data sets C3O, ALOJA,
      Scout and Bell, and those of step 9 also on this project's own runs. So the errors there are optimistic
      (docs/accuracy.md). The other constants are limits on time and memory, numerical guards and rules of thumb.
    - The laws' forms and priors, the error beyond the runs, the forest's share, and the templates of step 9.
    - Three departures from Bayes' rule. theta is taken as known, and the variance gets a margin for that. A
      prediction always has 4 degrees of freedom. The templates start from laws that have seen the job's runs.

References:
    Cohn, Ghahramani and Jordan 1996. Active Learning with Statistical Models. JAIR 4.
    Del Moral, Doucet and Jasra 2006. Sequential Monte Carlo Samplers. JRSS B 68.
    Geurts, Ernst and Wehenkel 2006. Extremely Randomized Trees. Machine Learning 63.
    Rasmussen and Williams 2006. Gaussian Processes for Machine Learning. MIT Press.
    Shah, Wilson and Ghahramani 2014. Student-t Processes as Alternatives to Gaussian Processes. AISTATS.
"""
