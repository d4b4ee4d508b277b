"""Getting runs: running jobs, the protocols of the campaigns, reading logs, and AWS."""
