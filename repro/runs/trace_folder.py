"""The files in a campaign's folder, its record of the set-up, and its checksums. See docs/traces.md."""

import json
import re
from pathlib import Path
from typing import Any

from repro import files
from repro.errors import InputError

FORMAT = 1  # the version of the folder's format

RECORD = "campaign.json"
RUNS = "runs.csv"
SAMPLES = "samples.csv.gz"
COUNTERS = "counters.csv.gz"
HISTORIES = "histories"  # an optional folder, with the job histories of some runs by their run_id
CHECKSUMS = "SHA256SUMS"  # it is written last, so it also marks the campaign as finished
CHECKED_FILES = (RECORD, RUNS, SAMPLES, COUNTERS)

# These are measured in recordings. Each is an ordinary campaign, in a folder below theirs.
MADE_OF_RECORDINGS = ("cpus", "yarn_large")

RECORD_KEYS = ("format", "campaign", "started", "hardware", "versions", "settings", "machines")
# A line as sha256sum writes it, in its text mode or its binary mode.
CHECKSUM_LINE = re.compile(r"([0-9a-f]{64}) [ *](\S+)")


def read_record(folder: Path) -> dict[str, Any]:
    """Read a campaign's record of its set-up.

    Args:
        folder: the campaign's folder. The campaign need not be finished.

    Returns:
        The content of campaign.json.

    Raises:
        InputError: the file is missing or damaged, or has another format.
    """
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} holds no campaign: it has no {RECORD}. `make measure` makes one.")
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from None
    present_keys = record.keys() if isinstance(record, dict) else ()
    missing_keys = [key for key in RECORD_KEYS if key not in present_keys]
    if missing_keys:
        raise InputError(f"{path} is damaged: it lacks {', '.join(missing_keys)}.")
    if record["format"] != FORMAT:
        raise InputError(f"{path} is in format {record['format']}, not {FORMAT}. Upgrade to read it.")
    return record


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Write a campaign's record of its set-up.

    Args:
        folder: the campaign's folder.
        record: the content of campaign.json. The format's version is added.
    """
    text = json.dumps({"format": FORMAT, **record}, indent=2)
    files.replace(folder / RECORD, f"{text}\n")


def write_checksums(folder: Path) -> None:
    """Write the checksums of a campaign's files, which marks it as finished.

    Args:
        folder: the campaign's folder.
    """
    lines = [f"{files.sha256(folder / name)}  {name}\n" for name in CHECKED_FILES]
    files.replace(folder / CHECKSUMS, "".join(lines))


def verify(folder: Path) -> dict[str, Any]:
    """Check that a campaign is finished, and that its files match their checksums.

    Args:
        folder: the campaign's folder.

    Returns:
        The campaign's record.

    Raises:
        InputError: the campaign is unfinished, or a file is missing or was changed.
    """
    if not (folder / CHECKSUMS).is_file():
        read_record(folder)  # its error fits better if the folder holds no campaign at all
        raise InputError(
            f"{folder} has no {CHECKSUMS}, so its campaign is unfinished. "
            "Repeat the `make measure` command that began it, and it will resume."
        )
    text = (folder / CHECKSUMS).read_text(errors="replace")
    checksums = {name: checksum for checksum, name in CHECKSUM_LINE.findall(text)}
    for name in CHECKED_FILES:
        path = folder / name
        if not path.is_file():
            raise InputError(f"{path} is missing. Restore it from a copy of the campaign.")
        if files.sha256(path) != checksums.get(name):
            raise InputError(
                f"{path} is damaged or was edited: it does not match its checksum in {CHECKSUMS}. "
                f"Restore it or, to keep an edit, run `sha256sum {' '.join(CHECKED_FILES)} > {CHECKSUMS}` there."
            )
    return read_record(folder)


def find_table(path: Path) -> Path | None:
    """Tell a plain runs table from a campaign.

    Args:
        path: what the user named as the traces.

    Returns:
        The path if it is a file, or the runs.csv of a folder that is not a campaign. Otherwise None.
    """
    if path.is_file():
        return path
    return path / RUNS if (path / RUNS).is_file() and not _is_campaign(path) else None


def find_campaigns(folder: Path) -> dict[str, Path]:
    """Find and verify the campaigns in a folder, or directly below it.

    Args:
        folder: a campaign's folder, or the folder above it.

    Returns:
        The folder of each campaign, by the campaign's name.

    Raises:
        InputError: there is no campaign, one is unfinished or damaged, or two have the same name.
    """
    if not folder.is_dir():
        raise InputError(f"There is no folder or file {folder}.")
    campaigns: dict[str, Path] = {}
    own_recordings = _recordings_in(folder)
    for candidate in [folder, *sorted(folder.iterdir())]:
        recordings = find_recordings(candidate)
        if recordings or (_is_campaign(candidate) and candidate not in own_recordings):
            record = read_record(recordings[0]) if recordings else verify(candidate)
            name = record["campaign"]
            if name in campaigns:
                raise InputError(
                    f"{campaigns[name]} and {candidate} are both {name} campaigns. Name one of them."
                )
            campaigns[name] = candidate
    if not campaigns:
        raise InputError(f"{folder} holds no campaign: no {RECORD} is in it or directly below it.")
    return campaigns


def find_recordings(folder: Path) -> list[Path]:
    """Find and verify the finished recordings directly below a folder.

    Returns:
        Their folders, by name. There are none unless the folder is that of a campaign in MADE_OF_RECORDINGS.

    Raises:
        InputError: a recording is damaged, none is finished, or they follow different protocols.
    """
    recordings = _recordings_in(folder)
    finished = [recording for recording in recordings if (recording / CHECKSUMS).exists()]
    records = {recording: verify(recording) for recording in finished or recordings}
    for recording, record in records.items():
        if _design_of(record) != _design_of(records[finished[0]]):
            raise InputError(
                f"{recording} has another campaign, setting or seed than {finished[0].name}, so their runs "
                "cannot be compared. Move one of them."
            )
    return finished


def _recordings_in(folder: Path) -> list[Path]:
    campaigns = [path.parent for path in sorted(folder.glob(f"*/{RECORD}"))]
    return [each for each in campaigns if read_record(each)["campaign"] in MADE_OF_RECORDINGS]


def _design_of(record: dict[str, Any]) -> list[Any]:
    return [record["campaign"], record["settings"].get("protocol"), record["settings"].get("seed")]


def _is_campaign(folder: Path) -> bool:
    return (folder / RECORD).exists() or (folder / CHECKSUMS).exists()
