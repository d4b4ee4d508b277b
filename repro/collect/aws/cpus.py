"""Read the CPU models of instances.

No call to EC2 gives the model. So we ask the SSM agent and read the console, and take the first answer.
Amazon Linux 2023 boots with `quiet`, so its console names the CPU only if the instance runs `CONSOLE_COMMAND`.
"""

from collections.abc import Collection

from repro.collect.aws.account import Account, CloudError
from repro.collect.aws.ec2_calls import NOT_FOUND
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


class UnreadCpuError(ReproError):
    """No machine told its CPU model, so launching more would only cost money."""


def cpu_models(account: Account, ids: Collection[str], timeout_s: float = TIMEOUT_S) -> dict[str, str | None]:
    """Read the CPU model of each instance.

    Args:
        account: where the instances run.
        ids: their ids.
        timeout_s: the seconds to wait for all of them.

    Returns:
        The short name of each instance's model, or None if the instance did not answer in time.

    Raises:
        CloudError: if AWS refuses access to both the agent and the console.
    """
    reader = _CpuinfoReader(account)
    models: dict[str, str | None] = dict.fromkeys(ids)
    for _ in polls(timeout_s, POLL_INTERVAL_S):
        unread = [instance_id for instance_id, model in models.items() if not model]
        for instance_id in unread:
            models[instance_id] = reader.read_model(instance_id)
        if all(models.values()):
            break
    return models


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
                text = read(instance_id)
            except CloudError as error:
                self._note_failure(source, error)
                continue
            model = cpu_model(text)
            if model:
                return model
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
        if self._refusals.keys() == {"agent", "console"}:
            reasons = " ".join(str(refusal) for refusal in self._refusals.values())
            raise CloudError(
                "There is no way to read a CPU model. Allow yourself ec2:GetConsoleOutput, or ssm:SendCommand "
                f"and ssm:GetCommandInvocation. {reasons}"
            )
