"""Find and read everything that some files, folders and history servers hold."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from joblib import Parallel, delayed
from tqdm import tqdm

from repro.collect.logs.formats import Finding, is_ignored, read_file
from repro.collect.logs.records import Unreadable
from repro.collect.logs.servers import PROGRESS_DELAY_S, read_server
from repro.collect.logs.spark_files import DATABRICKS_FILE
from repro.collect.logs.web import is_url
from repro.errors import InputError

MIN_PARALLEL_BYTES = 50_000_000  # less than this is read before other processes would have started
UP_TO_JOB_ID = re.compile(r".*?job_\d+_\d+")  # what the names of a history and its _conf.xml share


def read_sources(sources: Sequence[str | Path], with_tasks: bool = False) -> Iterator[Finding]:
    """Read logs from several places.

    Args:
        sources: files, folders, and URLs of servers. A file that is named twice is read once. For a job
            history that is named on its own, the _conf.xml beside it is read too, and for a file of a
            Databricks log, the log's other files.
        with_tasks: whether to keep the times of each task in the files.

    Yields:
        Each thing that was found or cannot be read, with the name of its file or job.

    Raises:
        InputError: there is no source, a path does not exist, or a server does not list its jobs.
    """
    if not sources:
        raise InputError("Name at least one file or folder of logs.")
    urls = [str(source) for source in sources if is_url(source)]
    paths = [Path(source) for source in sources if not is_url(source)]

    files: dict[Path, Path] = {}  # as the user would write them, by their real paths
    unreadable = []
    for path in paths:
        for entry in _list_files(path):
            if isinstance(entry, Path):
                files[entry.resolve()] = entry
            else:
                unreadable.append(entry)

    yield from unreadable
    for url in urls:
        yield from read_server(url)
    yield from _read_files(sorted(files.values()), with_tasks)


def _list_files(path: Path) -> Iterator[Path | Finding]:
    """Yield each file to read, and a finding for each entry of a folder that cannot be read."""
    if not path.exists():
        raise InputError(f"There is no file or folder {path}.")
    if path.is_dir():
        yield from _walk(path, visited=set())
        return
    yield path
    if stem := UP_TO_JOB_ID.match(path.name):
        conf = path.with_name(f"{stem[0]}_conf.xml")
        if conf.is_file():
            yield conf
    if DATABRICKS_FILE.fullmatch(path.name):
        siblings = path.parent.glob("eventlog*")
        yield from (each for each in siblings if DATABRICKS_FILE.fullmatch(each.name) and each.is_file())


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path | Finding]:
    """Symbolic links are followed, but no folder is visited twice."""
    visited.add(folder.resolve())
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        yield Finding(str(folder), Unreadable(error.strerror or str(error)))
        return
    for path in paths:
        if is_ignored(path.name):
            continue
        if path.is_file():
            yield path
        elif not path.is_dir():
            yield Finding(str(path), Unreadable("it is not a regular file"))
        elif path.resolve() not in visited:
            yield from _walk(path, visited)


def _read_files(files: Sequence[Path], with_tasks: bool) -> Iterator[Finding]:
    is_large = len(files) > 1 and sum(path.stat().st_size for path in files) > MIN_PARALLEL_BYTES
    parallel = Parallel(n_jobs=-1 if is_large else 1, return_as="generator")
    # joblib reuses its workers, and they do not follow this process to another working directory.
    results = parallel(delayed(read_file)(path.absolute(), str(path), with_tasks) for path in files)
    for findings in tqdm(results, "Reading", total=len(files), unit="file", delay=PROGRESS_DELAY_S):
        yield from findings
