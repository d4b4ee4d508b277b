"""Amazon EC2 and EMR. Every machine is tagged, counts against the caps, and is terminated however we exit.

All work happens inside a `lease.Lease`, which holds an `account.Account` for the calls and a `lease.Budget` for
the caps. This file imports nothing, so that `repro --help` can show the defaults quickly.
"""

DEFAULT_MAX_USD = 10  # the most that one command may spend
DEFAULT_MAX_LAUNCHES = 100  # the most machines that one command may launch
DEFAULT_EMR_RELEASE = "emr-7.5.0"
