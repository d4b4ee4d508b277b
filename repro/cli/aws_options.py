"""The flags of the commands that launch machines on AWS.

The functions import `repro.collect.aws` when they are called, so that --help needs neither boto3 nor pandas.
"""

import argparse
from typing import TYPE_CHECKING, Any

from repro.cli import options
from repro.collect.aws.defaults import DEFAULT_MAX_LAUNCHES, DEFAULT_MAX_USD

if TYPE_CHECKING:
    from repro.collect.aws.launch_spec import LaunchOptions
    from repro.collect.aws.lease import Lease


def add_account(parser: Any) -> None:
    """Add --region and --yes to a parser, or to a group of its flags."""
    parser.add_argument("--region", help="the default is that of your AWS configuration")
    parser.add_argument("--yes", action="store_true", help="do not ask first")


def add_launching(parser: argparse.ArgumentParser) -> Any:
    """Add the flags for any launch: the prices, the account, the caps, the network and the role.

    Returns:
        The group "on AWS", to which a command can add its own flags.
    """
    options.add_prices(parser)
    group = parser.add_argument_group("on AWS")
    add_account(group)
    add = group.add_argument
    add(
        "--max-usd",
        type=options.positive(float),
        metavar="USD",
        help=f"a cap on what is spent ({DEFAULT_MAX_USD})",
    )
    add(
        "--max-launches",
        type=int,
        metavar="N",
        help=f"a cap on the machines launched ({DEFAULT_MAX_LAUNCHES})",
    )
    add("--subnet", metavar="ID", help="the default is that of the default VPC")
    add("--instance-profile", metavar="NAME", help="the machines' role")
    return group


def add_ec2_launching(parser: argparse.ArgumentParser) -> Any:
    """Add the flags of `add_launching`, and those that only plain EC2 instances have. Return their group."""
    group = add_launching(parser)
    group.add_argument("--image", metavar="AMI", help="the default is Amazon Linux 2023")
    group.add_argument("--launch-template", metavar="NAME", help="for the image, disks, keys and all else")
    return group


def lease(args: argparse.Namespace) -> "Lease":
    """Return an empty lease with the region, caps and consent that the flags give."""
    from repro.collect.aws.account import Account
    from repro.collect.aws.budget import Budget
    from repro.collect.aws.lease import Lease

    max_usd = DEFAULT_MAX_USD if args.max_usd is None else args.max_usd
    max_launches = DEFAULT_MAX_LAUNCHES if args.max_launches is None else args.max_launches
    return Lease(Account(args.region), Budget(max_usd, max_launches, args.yes))


def launch_options(args: argparse.Namespace) -> "LaunchOptions":
    """Return the image, network and role that the flags of `add_ec2_launching` give."""
    from repro.collect.aws.launch_spec import LaunchOptions

    return LaunchOptions(
        image=args.image,
        subnet=args.subnet,
        instance_profile=args.instance_profile,
        launch_template=args.launch_template,
    )
