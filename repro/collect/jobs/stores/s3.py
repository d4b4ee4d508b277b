"""Inputs in S3, and a folder there for the samples and jars that EMR must reach."""

import contextlib
import tempfile
import uuid
import warnings
from collections.abc import Iterable
from pathlib import Path

from repro.collect.aws.account import Account, CloudError
from repro.collect.jobs.stores.store import Store
from repro.errors import CleanupWarning, InputError

FOLDER_MARKERS = ("/", "_$folder$")  # the endings of the empty objects that stand for folders


class S3Store(Store):
    """The objects that an AWS account can read.

    Args:
        account: the account.
        staging: the s3:// folder that temporary files are written to. Without it, none can be written.
    """

    def __init__(self, account: Account, staging: str | None) -> None:
        self._account = account
        self._staging = None
        self._written: list[str] = []
        if staging:
            _split_url(staging)  # refuses a path that is not in S3
            self._staging = staging.rstrip("/")

    def sizes(self, path: str) -> dict[str, int]:
        bucket, prefix = _split_url(path.rstrip("/"))
        objects = self._account.listed("s3", "list_objects_v2", "Contents", Bucket=bucket, Prefix=prefix)
        sizes = {}
        for each in objects:
            key = each["Key"]
            # The prefix "in" also lists "input-of-another".
            is_below_path = not prefix or f"{key}/".startswith(f"{prefix}/")
            if is_below_path and not key.endswith(FOLDER_MARKERS):
                sizes[f"s3://{bucket}/{key}"] = each["Size"]
        return sizes

    def read_start(self, file: str, byte_count: int) -> bytes:
        bucket, key = _split_url(file)
        byte_range = f"bytes=0-{max(byte_count, 1) - 1}"
        reply = self._account.call("s3", "get_object", Bucket=bucket, Key=key, Range=byte_range)
        with contextlib.closing(reply["Body"]) as body:
            return body.read()

    def write(self, name: str, chunks: Iterable[bytes]) -> str:
        self.require_staging(name)
        return self._upload(f"{self._staging}/{uuid.uuid4().hex[:12]}/{name}", chunks)

    def make_folder(self, path: str) -> None:
        """Make a folder exist for Hadoop until `close`. In S3 it does so only while it holds an object."""
        self._upload(f"{path}/.keep", [])

    def download(self, folder: str, copies: Path) -> None:
        """Copy the files below a folder, except the hidden ones, to a new local folder."""
        copies.mkdir()
        for file in self.sizes(folder):
            parts = file.removeprefix(f"{folder}/").split("/")
            if any(part.startswith(".") for part in parts):
                continue
            copy = copies.joinpath(*parts)
            copy.parent.mkdir(parents=True, exist_ok=True)
            bucket, key = _split_url(file)
            self._account.call("s3", "download_file", Bucket=bucket, Key=key, Filename=str(copy))

    def _upload(self, path: str, chunks: Iterable[bytes]) -> str:
        self._written.append(path)  # noted first, so that an upload whose reply is lost is removed too
        bucket, key = _split_url(path)
        with tempfile.TemporaryFile() as file:
            file.writelines(chunks)
            file.seek(0)
            # One request takes 5 GB at most. This sends a large file in parts, and removes them after a failure.
            self._account.call("s3", "upload_fileobj", Fileobj=file, Bucket=bucket, Key=key)
        return path

    def close(self) -> None:
        while self._written:
            path = self._written.pop()
            bucket, key = _split_url(path)
            try:
                self._account.call("s3", "delete_object", Bucket=bucket, Key=key)
            except CloudError as error:
                warnings.warn(f"{path} is left in S3. {error}", CleanupWarning, stacklevel=2)

    def require_staging(self, name: str) -> None:
        """Raise InputError if there is no staging folder to write the file with this name to."""
        if not self._staging:
            raise InputError(
                f"EMR reads from S3, so name a folder there for {name}: --staging s3://BUCKET/FOLDER."
            )


def _split_url(path: str) -> tuple[str, str]:
    """The bucket and the key of an s3:// path."""
    scheme, _, rest = path.partition("://")
    if scheme != "s3" or not rest:
        raise InputError(
            f'"{path}" is not in S3. An EMR cluster starts empty, so write it like s3://BUCKET/FOLDER.'
        )
    bucket, _, key = rest.partition("/")
    return bucket, key
