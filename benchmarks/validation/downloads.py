"""Get a public data set's files: from a local mirror, or else from its pinned commit into the user's cache."""

import logging
import os
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pooch
import requests
import urllib3
from tqdm import tqdm

from repro import files
from repro.errors import InputError, ReproError

UPSTREAM = "https://raw.githubusercontent.com"
MIRROR_VARIABLE = "REPRO_DATASETS"
RETRIES = 2  # for each file, so that one dropped connection does not end the download
MAX_RETRY_AFTER_S = 120  # if the server asks for a longer wait, the download ends
THREADS = 8  # the files are small, so the wait for each reply is what takes the time


@dataclass(frozen=True)
class Source:
    """Some files of a GitHub repository, at one commit.

    Args:
        name: the name of the data set's folder, in the cache or the mirror.
        repository: "owner/name" on GitHub.
        commit: the commit's hash.
        credit: who made the data, and its licence.
        digests: the SHA-256 of each file, by its path. It is None if the reader checks what it parses.
    """

    name: str
    repository: str
    commit: str
    credit: str
    digests: Mapping[str, str | None]

    def folder(self) -> Path:
        """The folder that holds the files, at the paths that they have in the repository."""
        mirror = os.environ.get(MIRROR_VARIABLE)
        if mirror:
            return Path(mirror).expanduser() / self.name
        return files.cache_folder() / "datasets" / self.name

    def fetch(self) -> list[Path]:
        """Check the files, and download those that are missing or damaged in the cache.

        Returns:
            The local path of each file, in the order of `digests`.

        Raises:
            InputError: a file of the mirror is missing or damaged. A mirror is never written to.
            ReproError: a download failed.
        """
        needed = [name for name in self.digests if not self._is_intact(name)]
        if needed and os.environ.get(MIRROR_VARIABLE):
            path = self.folder() / needed[0]
            problem = "differs from the pinned version" if path.exists() else "is missing"
            raise InputError(f"{path} {problem}. Fix that mirror, or unset {MIRROR_VARIABLE} to download it.")
        if needed:
            self._download(needed)
        return [self.folder() / name for name in self.digests]

    def _is_intact(self, name: str) -> bool:
        path = self.folder() / name
        if not path.is_file():
            return False
        return self.digests[name] is None or self.digests[name] == files.sha256(path)

    def _download(self, names: list[str]) -> None:
        pooch.get_logger().setLevel(logging.ERROR)
        url = f"{UPSTREAM}/{self.repository}/{self.commit}/"
        cache = pooch.create(self.folder(), url, registry=dict(self.digests), retry_if_failed=RETRIES)
        # The folders are made first, or two threads could try to make the same one.
        for name in names:
            (self.folder() / name).parent.mkdir(parents=True, exist_ok=True)
        pool = ThreadPoolExecutor(THREADS)
        try:
            downloads = pool.map(lambda name: cache.fetch(name, downloader=_download_file), names)
            list(tqdm(downloads, desc=f"Downloading {self.name}", total=len(names), file=sys.stderr))
        except ValueError:
            raise ReproError(
                f"A file from {url} does not have its pinned digest, so it was not kept."
            ) from None
        except OSError as error:
            raise ReproError(
                f"Could not download {self.name} from {url} ({error}). Repeat the command to continue, "
                f"or name a local copy with {MIRROR_VARIABLE}."
            ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def _download_file(url: str, path: str, cache: pooch.Pooch) -> None:
    """Download as pooch does. After a refusal, wait as its Retry-After asks, since pooch tries again at once."""
    try:
        pooch.HTTPDownloader()(url, path, cache)
    except requests.HTTPError as error:
        assert error.response is not None
        try:
            wait_s = urllib3.Retry().parse_retry_after(error.response.headers.get("Retry-After", "0"))
        except urllib3.exceptions.InvalidHeader:
            wait_s = 0
        if wait_s > MAX_RETRY_AFTER_S:
            raise OSError(f"the server asks for a wait of {wait_s / 60:,.0f} minutes") from None
        time.sleep(wait_s)
        raise
