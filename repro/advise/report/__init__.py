"""Words, plots and pages about a user's own job."""
