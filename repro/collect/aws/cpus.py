"""Read the CPU models of instances.

No call to EC2 gives the model. So we ask the SSM agent and read the console, and take the first answer.
Amazon Linux 2023 boots with `quiet`, so its console names the CPU only if the instance runs `CONSOLE_COMMAND`.
"""

import contextlib
import email
import gzip
import zlib
from collections.abc import Sequence
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

from repro.advise.plan.swapping import Node
from repro.collect.aws.account import NOT_FOUND, Account, CloudError
from repro.collect.aws.waiting import polls
from repro.collect.logs.cpuinfo import cpu_model
from repro.errors import ReproError

TIMEOUT_S = 600  # for a new instance to boot far enough to answer
POLL_INTERVAL_S = 10
# It prints a few lines of the first CPU only, because SSM cuts its output at 24,000 characters.
CPUINFO_SCRIPT = "sed '/^$/q' /proc/cpuinfo | grep -E '^(model name|CPU implementer|CPU part)'"
# It needs root. No word has a space or a quote, so it means the same whether or not a shell reads it.
CONSOLE_COMMAND = [
    *["sed", "-n"],
    *["-e", "/^model.name/w/dev/console"],
    *["-e", "/^CPU.implementer/w/dev/console"],
    *["-e", "/^CPU.part/w/dev/console"],
    *["-e", "10q", "/proc/cpuinfo"],
]
SSM_ROLE = "a role with the policy AmazonSSMManagedInstanceCore"
NOT_READY_CODES = {"InvalidInstanceId", "InvocationDoesNotExist", NOT_FOUND}

MAX_BYTES = 16_384  # EC2's limit on user data, before base64
CPU_LINE = " ".join(CONSOLE_COMMAND)
CPU_SCRIPT = f"#!/bin/sh\n{CPU_LINE}\n"
# The formats of cloud-init that can be one part among several, by how they start.
SUBTYPE_BY_START = {
    "#!": "x-shellscript",
    "#cloud-config-archive": "cloud-config-archive",
    "#cloud-config": "cloud-config",
    "#cloud-boothook": "cloud-boothook",
    "#include-once": "x-include-once-url",
    "#include": "x-include-url",
    "## template: jinja": "jinja2",
}


class UnreadCpuError(ReproError):
    """No machine told its CPU model, so launching more would only cost money."""


def read_nodes(account: Account, ids: Sequence[str], timeout_s: float = TIMEOUT_S) -> list[Node]:
    """Each instance with the short name of its CPU model, which is None if it did not answer in time.

    Raises:
        CloudError: if AWS refuses access to both the agent and the console.
    """
    reader = _CpuinfoReader(account)
    nodes = [Node(instance_id, None) for instance_id in ids]
    for _ in polls(timeout_s, POLL_INTERVAL_S):
        nodes = [Node(node.id, node.model or reader.read_model(node.id)) for node in nodes]
        if all(node.model for node in nodes):
            break
    return nodes


def any_was_read(nodes: Sequence[Node]) -> bool:
    """Whether at least one of the nodes told its CPU model."""
    return any(node.model for node in nodes)


class _CpuinfoReader:
    """Asks the two sources, the agent and the console. A source that AWS refuses is not tried again."""

    def __init__(self, account: Account) -> None:
        self._account = account
        self._command_ids: dict[str, str] = {}  # the SSM command that was sent to each instance
        self._refusals: dict[str, CloudError] = {}  # by source
        self._console_options = {"Latest": True}

    def read_model(self, instance_id: str) -> str | None:
        for source, read in (("agent", self._ask_agent), ("console", self._read_console)):
            if source in self._refusals:
                continue
            try:
                if model := cpu_model(read(instance_id)):
                    return model
            except CloudError as error:
                self._note_failure(source, error)
        return None

    def _ask_agent(self, instance_id: str) -> str:
        # Each instance has a call of its own, because one whose agent has not registered fails a call for all.
        if instance_id not in self._command_ids:
            sent = self._account.call(
                "ssm",
                "send_command",
                InstanceIds=[instance_id],
                DocumentName="AWS-RunShellScript",
                Parameters={"commands": [CPUINFO_SCRIPT]},
            )
            self._command_ids[instance_id] = sent["Command"]["CommandId"]
        reply = self._account.call(
            "ssm", "get_command_invocation", CommandId=self._command_ids[instance_id], InstanceId=instance_id
        )
        if reply["Status"] != "Success":
            return ""
        return reply.get("StandardOutputContent", "") + "\n"

    def _read_console(self, instance_id: str) -> str:
        try:
            reply = self._account.call(
                "ec2", "get_console_output", InstanceId=instance_id, **self._console_options
            )
        except CloudError as error:
            if error.code == "UnsupportedOperation" and self._console_options:
                self._console_options = {}  # Only Nitro types can give the latest output.
                return self._read_console(instance_id)
            raise
        return reply.get("Output") or ""

    def _note_failure(self, source: str, error: CloudError) -> None:
        if error.code in NOT_READY_CODES or error.transient:
            return
        self._refusals[source] = error
        if len(self._refusals) == 2:
            reasons = " ".join(str(refusal) for refusal in self._refusals.values())
            raise CloudError(
                "There is no way to read a CPU model. Allow yourself ec2:GetConsoleOutput, or ssm:SendCommand "
                f"and ssm:GetCommandInvocation. {reasons}"
            )


def with_cpu_script(user_data: bytes) -> bytes | None:
    """Join our script and the user's own data, which may be compressed, as parts that cloud-init runs in turn.

    The result is None if the user's must stay as it is: it has our script already, it is not in a format of
    cloud-init, or EC2 has no room for both.
    """
    if not user_data.strip():
        return CPU_SCRIPT.encode()
    with contextlib.suppress(OSError, EOFError, zlib.error):  # It is not compressed.
        user_data = gzip.decompress(user_data)
    own_part = _as_part(user_data)
    if own_part is None or CPU_LINE.encode() in user_data:
        return None

    # cloud-init runs scripts in the order of their names. Ours is first, as the user's may take minutes.
    our_part = MIMEText(CPU_SCRIPT, "x-shellscript")
    our_part.add_header("Content-Disposition", "attachment", filename="00-cpu-model")
    joined = MIMEMultipart(_subparts=[our_part, own_part]).as_bytes()
    if len(joined) > MAX_BYTES:
        joined = gzip.compress(joined, mtime=0)
    return joined if len(joined) <= MAX_BYTES else None


def _as_part(user_data: bytes) -> Message | None:
    message = email.message_from_bytes(user_data)
    if "MIME-Version" in message:
        return message
    try:
        text = user_data.decode()
    except UnicodeDecodeError:
        return None
    for start, subtype in SUBTYPE_BY_START.items():
        if text.lstrip().lower().startswith(start):
            return MIMEText(text, subtype, "utf-8")
    return None
