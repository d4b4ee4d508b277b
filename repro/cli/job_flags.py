"""The flags by which `repro profile`, `measure` and `submit` name a job and where it runs."""

import argparse
import getpass
import os
import sys
from dataclasses import fields
from typing import Any

from repro.cli import aws_options, options
from repro.collect.aws.defaults import DEFAULT_EMR_RELEASE
from repro.errors import InputError

RESUME_HINT = "The finished runs are saved: repeat the command to resume."


def add_to(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `JobOptions`."""
    add = parser.add_argument
    add(
        "command",
        nargs="*",
        metavar="WORD",
        help="after --: the command, or the arguments of the jar or of spark-submit, with {NAME}, {input} and {output}",
    )
    add("--on", choices=["local", "hadoop", "spark", "emr"], default="local", help="where it runs (local)")
    add("--job", metavar="NAME", help="its name in the table; the default is the program's")
    program = parser.add_mutually_exclusive_group()
    program.add_argument("--jar", help="run this Hadoop jar; on local, that needs a JDK and Maven")
    program.add_argument(
        "--benchmark", metavar="NAME", help="run one of the papers' jobs, such as wordcount or terasort"
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--input",
        metavar="PATH",
        help="for {input}; its size is recorded, and sets the split size for mappers",
    )
    source.add_argument(
        "--input-mb", type=options.positive(float), metavar="MB", help="generate a benchmark's input"
    )
    add("--job-history", metavar="URL", help="on hadoop: the JobHistory Server, or the history's folder")
    add("--master", metavar="URL", help="on spark; the default is that of Spark's configuration")
    add("--seed", type=options.seed, default=0, help="of the random choices (0)")
    aws = aws_options.add_launching(parser)
    aws.add_argument("--staging", metavar="S3", help="a folder in S3 for the jar, samples and EMR's logs")
    aws.add_argument("--release", metavar="LABEL", help=f"of EMR ({DEFAULT_EMR_RELEASE})")
    aws.add_argument("--service-role", metavar="NAME", help="of EMR (EMR_DefaultRole)")


def keywords(args: argparse.Namespace) -> dict[str, Any]:
    """These flags as keyword arguments of `repro.profile`, `measure` and `submit`."""
    from repro.collect.jobs.job_options import JobOptions

    return {field.name: getattr(args, field.name) for field in fields(JobOptions)}


def add_xen(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each field of `XenOptions`, except the password."""
    group = parser.add_argument_group(
        "to record a Xen pool's VMs; the password is asked for, or in XEN_PASSWORD"
    )
    add = group.add_argument
    add("--xen", metavar="URL", help="any host of the pool")
    add("--xen-user", metavar="NAME", help="the read-only role is enough (root)")
    add("--xen-vms", metavar="PATTERN", help="the VMs that count, by name (all but the control domains)")
    add(
        "--clock-ghz",
        type=options.positive(float),
        metavar="GHZ",
        help="for a host that does not report its own",
    )
    trust = group.add_mutually_exclusive_group()
    trust.add_argument("--xen-ca", metavar="FILE", help="the certificates to trust")
    trust.add_argument("--xen-insecure", action="store_true", help="do not verify the hosts")


def xen_keywords(args: argparse.Namespace) -> dict[str, Any]:
    """The flags of `add_xen` and the password, as keyword arguments."""
    return {
        "xen": args.xen,
        "xen_password": _xen_password(needed=bool(args.xen)),
        "xen_user": args.xen_user,
        "xen_vms": args.xen_vms,
        "xen_ca": args.xen_ca,
        "xen_insecure": args.xen_insecure,
        "clock_ghz": args.clock_ghz,
    }


def _xen_password(needed: bool) -> str | None:
    password = os.environ.pop("XEN_PASSWORD", None)  # removed, so that the job does not inherit it
    if password is not None or not needed:
        return password
    if not sys.stdin.isatty():
        raise InputError("Put the pool's password in the environment variable XEN_PASSWORD.")
    return getpass.getpass("Xen password: ")
