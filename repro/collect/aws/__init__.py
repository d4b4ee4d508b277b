"""Amazon EC2 and EMR. Every machine is tagged, counts against the caps, and is terminated however we exit.

All work happens inside a `lease.Lease`, which holds an `account.Account` for the calls and a `budget.Budget`
for the caps. The commands start from `cpu_survey`, `ec2_fleet` and `leftovers`, and a job from `emr`.
"""
