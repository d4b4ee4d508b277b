"""What an EC2 instance is launched with: its type, image, network and role."""

import base64
import warnings
from dataclasses import dataclass
from typing import Any

from repro.collect.aws.account import Account, CloudError
from repro.collect.aws.ec2_calls import Description
from repro.collect.aws.user_data import with_cpu_script
from repro.errors import RunWarning

# With an architecture at its end, this is the SSM parameter that holds the id of the latest image.
AMAZON_LINUX_PARAMETER = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-"

LaunchSpec = dict[str, Any]  # the parameters of RunInstances that say what to launch


@dataclass(frozen=True)
class LaunchOptions:
    """The user's choices for new instances. Each one may be None.

    Attributes:
        image: the id of an AMI.
        subnet: the id of a subnet.
        instance_profile: the name of the instances' IAM profile.
        launch_template: the name of a launch template.
    """

    image: str | None = None
    subnet: str | None = None
    instance_profile: str | None = None
    launch_template: str | None = None


def build_spec(
    account: Account, instance_type: str, options: LaunchOptions, like: Description | None = None
) -> LaunchSpec:
    """Build the parameters for a launch.

    Args:
        account: where the instances will run.
        instance_type: their type, such as "m5.large".
        options: the user's choices. They override what is copied from `like`.
        like: an instance whose image, network, role, key and user data are copied, unless `options` names a
            launch template. Its disks and tags are not copied.

    Returns:
        Parameters of RunInstances. If nothing else gives an image, it is Amazon Linux 2023.
    """
    spec: LaunchSpec = {}
    if options.launch_template:
        spec["LaunchTemplate"] = {"LaunchTemplateName": options.launch_template}
    elif like:
        spec = _copy_spec(account, like)
    elif not options.image:
        spec["ImageId"] = _amazon_linux_image(account, instance_type)

    spec["InstanceType"] = instance_type
    if options.image:
        spec["ImageId"] = options.image
    if options.subnet:
        spec["SubnetId"] = options.subnet
    if options.instance_profile:
        spec["IamInstanceProfile"] = {"Name": options.instance_profile}
    return spec


def printing_cpu(account: Account, spec: LaunchSpec) -> LaunchSpec:
    """Return a spec whose instances also print their CPU model on the console, if their user data allows it."""
    own_user_data = spec.get("UserData", b"")
    if "LaunchTemplate" in spec:  # User data in a launch replaces the template's, so that must be in it too.
        try:
            reply = account.call(
                "ec2", "describe_launch_template_versions", **spec["LaunchTemplate"], Versions=["$Default"]
            )
        except CloudError as error:
            if not error.denied:
                raise
            warnings.warn(f"Only SSM can tell the CPU models. {error}", RunWarning, stacklevel=2)
            return spec
        template = reply["LaunchTemplateVersions"][0]["LaunchTemplateData"]
        own_user_data = base64.b64decode(template.get("UserData", ""))
    user_data = with_cpu_script(own_user_data)
    return spec | {"UserData": user_data} if user_data else spec


def _amazon_linux_image(account: Account, instance_type: str) -> str:
    reply = account.call("ec2", "describe_instance_types", InstanceTypes=[instance_type])
    supported = reply["InstanceTypes"][0]["ProcessorInfo"]["SupportedArchitectures"]
    architecture = "arm64" if "arm64" in supported else "x86_64"
    reply = account.call("ssm", "get_parameter", Name=AMAZON_LINUX_PARAMETER + architecture)
    return reply["Parameter"]["Value"]


def _copy_spec(account: Account, instance: Description) -> LaunchSpec:
    reply = account.call(
        "ec2", "describe_instance_attribute", InstanceId=instance["InstanceId"], Attribute="userData"
    )
    encoded_user_data = reply.get("UserData", {}).get("Value") or ""

    spec = {name: instance.get(name) for name in ("ImageId", "KeyName", "SubnetId")}
    spec["SecurityGroupIds"] = [group["GroupId"] for group in instance.get("SecurityGroups", [])]
    spec["UserData"] = base64.b64decode(encoded_user_data)  # botocore encodes it again.
    if "IamInstanceProfile" in instance:
        spec["IamInstanceProfile"] = {"Arn": instance["IamInstanceProfile"]["Arn"]}
    return {name: value for name, value in spec.items() if value}
