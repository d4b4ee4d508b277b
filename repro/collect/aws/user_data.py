"""Add a line of ours to an instance's user data, so that it prints its CPU model on the console as it boots."""

import contextlib
import email
import gzip
import zlib
from email.message import Message
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

from repro.collect.aws.cpus import CONSOLE_COMMAND

MAX_BYTES = 16_384  # EC2's limit, before base64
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


def with_cpu_script(user_data: bytes) -> bytes | None:
    """Join our script and the user's own data, as parts that cloud-init runs in turn.

    Args:
        user_data: the user's own, not in base64. It may be empty, or compressed with gzip.

    Returns:
        The user data to launch with. It is None if the user's must stay as it is: it has our script already,
        it is not in a format of cloud-init, or EC2 has no room for both.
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
