"""Run jobs and record their runs.

There are four ways in, each a plain function:

- `profiling.profile` measures a user's job over a grid of settings.
- `measuring.measure` takes a user's job through the first paper's protocol.
- `submission.submit` chooses the settings for a user's job, and runs it once.
- `campaigns.campaign` measures a paper's protocol into a folder of traces.

All four describe what to run as a `job.Job`. One loop, `series.Series`, hands each run to an engine of `engines/`, and
saves the `job.RunResult` that comes back.
"""
