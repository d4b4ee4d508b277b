"""Defaults for work on AWS. This module imports nothing, so that `repro --help` can show them quickly."""

DEFAULT_MAX_USD = 10  # the most that one command may spend
DEFAULT_MAX_LAUNCHES = 100  # the most machines that one command may launch
DEFAULT_EMR_RELEASE = "emr-7.5.0"
