"""The runs table: one row for each execution of a job. See docs/runs.md."""
