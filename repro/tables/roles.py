"""What a column's name says of its role and its unit, and what the user says with --columns or `columns=`.

A name has a *kind*, such as "exit_code" or "executors", and a role takes the columns of one or more kinds. The names
are in exports.toml and names.toml. `meanings.py` weighs all that against the column's values.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple, TypeAlias

from repro.errors import InputError, option
from repro.tables.cells import SIZE_UNITS, TIME_UNITS, is_time_unit
from repro.tables.columns import folded, match_name
from repro.tables.dates import ORDERS


class Role(Enum):
    """The meaning of a column. The value is its word in --columns."""

    STATUS = "status"  # how the run ended
    JOB = "job"  # which job it is a run of
    TIME = "time"  # how long it ran
    SIZE = "size"  # the size of the input
    NODES = "nodes"  # the number of nodes or executors
    MACHINE = "machine"  # the instance type
    CORES = "cores"  # the number of cores, of one node or of the cluster
    MEMORY = "memory"  # the memory of one node or executor
    DATE = "date"
    OTHER = "other"


class TargetKind(Enum):
    """The meaning of a target."""

    TIME = auto()  # a running time. It grows with the input, and usually falls with more nodes
    WORK = auto()  # a total, such as CPU time or cost. It grows with the input
    OTHER = auto()


# The roles that are settled, each by its word and with its columns, as in {"size": ["Foo"]}. No other column
# gets such a role from its name.
Settled = Mapping[str, Sequence[str]]

FEATURE_ROLES = (Role.SIZE, Role.NODES, Role.CORES, Role.MEMORY)  # those of numeric features

KINDS_OF_ROLE = {
    Role.STATUS: ["status", "exit_code", "cause", "success_flag", "failure_flag", "finished_flag"],
    Role.JOB: ["job"],
    Role.TIME: ["time"],
    Role.SIZE: ["size", "rows"],
    Role.NODES: ["nodes", "executors", "capacity"],
    Role.MACHINE: ["machine"],
    Role.CORES: ["cores"],
    Role.MEMORY: ["memory"],
    Role.DATE: ["start", "date", "end"],
}
TIME_KINDS = ("time", "total_cpu", "other_time")
MEMORY_KINDS = ("memory", "other_memory")
FEATURE_ROLE_OF_KIND = {kind: role for role in FEATURE_ROLES for kind in KINDS_OF_ROLE[role]}
# A name of these kinds is known with a unit too, such as this one.
EXAMPLE_UNITS = {"time": "s", "total_cpu": "s", "size": "gb", "memory": "gb"}

# As in elapsed|Ms, DPU|Seconds and, from a database that folds its names, duration|ms. GiB and vCPUs stay whole.
WORD_BREAK = re.compile(
    r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z][A-Za-z])(?=[A-Z][a-z]{2}|Ms$)"
    r"|(?i:(?:(?<=duration)|(?<=elapsed)|(?<=time))(?=(?:ms|millis|secs?|seconds|mins?|minutes|hours)$))"
)
# Flattening a scheduler's JSON puts these before a name, as in JobRuns.JobName and new_cluster.num_workers.
JSON_PATH = re.compile(
    r"^(?:(?:job_?runs?|apps?|attempts|runs|jobs|steps|dag_runs|task_instances|cluster_spec|new_cluster"
    r"|status\.timeline)\.)+",
    re.IGNORECASE,
)
CLOCK_FORMAT = re.compile(r"\b(?:\[?h+\]?:m+(?::s+)?|m+:s+)\b", re.IGNORECASE)  # as in "Duration (h:mm)"
NUMBER_OF = re.compile(r"^(?:(?:number|num|no|nr|nb|n|of) )+")
# These words are no units: `min` alone is a minimum, and price_us, plan_b and time_of_day have none.
NO_UNIT = re.compile(
    r"^(?:s|min|h|second|minute|hour)$|(?<!time )(?<!duration )(?<!elapsed )\b(?:m|mn|d|days?|us|ns|b)$"
)
RATE = re.compile(r"/|\b(?:per|throughput)\b")
# A target with one of these words is a total of work, and not a length of time.
WORK_WORDS = re.compile(r"\b(?:v?cpu|v?core|dpu|g?cycles|cost|usd|dollars|bytes|executor|memory|slot)\b")

# Either {"status": "Result", "time": "Took:ms"}, or the text "status=Result,time=Took:ms".
Columns: TypeAlias = Mapping[str, str | Sequence[str] | None] | str | None

ROLE_WORDS = [role.value for role in Role if role is not Role.OTHER]
# A role may also be called by the name of its standard column.
ALIASES = {"runtime_s": "time", "input_bytes": "size", "instance_type": "machine"}
ROLES_OF_SEVERAL_COLUMNS = ("status", "job", "date")
# What may follow a column's name, after a colon.
UNITS_OF_ROLE = {
    "time": TIME_UNITS,
    "size": SIZE_UNITS,
    "memory": SIZE_UNITS,
    "date": {order: order for order in ORDERS},
}


class Export(NamedTuple):
    """An entry of exports.toml, which describes the fields. The default stands for a table that is no export."""

    headers: Sequence[Sequence[str]] = ()
    columns: Mapping[str, str] = {}
    time_from: Sequence[Sequence[str]] = ()
    steps: Mapping[str, str] = {}
    job_tag: str = ""
    cut_job: str = ""
    periods_of: str = ""
    parameters: str = ""
    driver_nodes: int = 0
    dpus: Mapping[str, float] = {}


class Header(NamedTuple):
    """What the names in a table's header say.

    Attributes:
        export: the entry that fits it.
        kinds: the kind of each column, or "". Within a kind, the preferred column is first.
        units: the unit that the export gives the bare numbers of some columns.
    """

    export: Export
    kinds: dict[str, str]
    units: dict[str, str]

    def named(self, *kinds: str) -> list[str]:
        """List the columns of some kinds, the preferred one first."""
        return [name for kind in kinds for name, own in self.kinds.items() if own == kind]

    def find(self, *names: str) -> list[str]:
        """Give the table's spelling of those of an export's names that it has."""
        return [own for name in names for own in self.kinds if _letters(own) == _letters(name)]


@cache
def _words(name: object) -> str:
    """A name in lower case, with a space for its punctuation and before each capital of camelCase."""
    text = JSON_PATH.sub("", CLOCK_FORMAT.sub("", unicodedata.normalize("NFKC", str(name))))
    return " ".join(re.findall(r"[^\W_]+|[%/]", WORD_BREAK.sub(" ", text).lower()))


def _letters(name: object) -> str:
    return _words(name).replace(" ", "")


def _split_unit(name: object) -> tuple[str, str | None]:
    """A name's words before its unit, and that unit."""
    words = _words(name)
    stem, _, last = words.rpartition(" ")
    unit = TIME_UNITS.get(last) or SIZE_UNITS.get(last)
    if unit is None or NO_UNIT.search(words):
        return words, None
    return stem.removesuffix(" in"), unit


def _key(name: object) -> tuple[str, bool | None]:
    """What a name is looked up by: its letters before any unit, and whether that unit is one of time."""
    stem, unit = _split_unit(name)
    return NUMBER_OF.sub("", stem).replace(" ", ""), is_time_unit(unit) if unit else None


def _read_data(file_name: str) -> dict[str, dict]:
    return tomllib.loads(Path(__file__).with_name(file_name).read_text(encoding="utf-8"))


def _kinds_by_key() -> dict[tuple[str, bool | None], str]:
    kinds = {}
    for kind, names in WORD_LISTS["names"].items():
        for name in names.split():
            kinds[_key(name)] = kind
            if kind in EXAMPLE_UNITS and unit_in_name(name) is None:
                kinds[_key(f"{name} {EXAMPLE_UNITS[kind]}")] = kind
    # A model and a file of candidates have a feature's name without the rest of the export's header.
    for export in EXPORTS:
        kinds |= {_key(name): kind for name, kind in export.columns.items() if kind in FEATURE_ROLE_OF_KIND}
    return kinds


def unit_in_name(name: object) -> str | None:
    """Read the unit at the end of a name such as "elapsedMs", "Time (min)" or "input_gb". A rate has none."""
    return None if RATE.search(_words(name)) else _split_unit(name)[1]


def kind_of_word(lists: str) -> dict[str, str]:
    """Give each word in a section of names.toml the name of its list."""
    return {word: kind for kind, words in WORD_LISTS[lists].items() for word in words.split()}


EXPORTS = [Export(**entry) for entry in _read_data("exports.toml").values()]
WORD_LISTS = _read_data("names.toml")
KINDS = _kinds_by_key()
RANKS = {key: rank for rank, key in enumerate(KINDS)}
KIND_OF_ENDING = kind_of_word("endings")


@cache
def kind_of(name: object) -> str:
    """Give the kind that a name has in a table that is no export, or "" if it is not known."""
    stem, unit = _split_unit(name)
    ending = "other_time" if is_time_unit(unit) else KIND_OF_ENDING.get(stem.rpartition(" ")[2], "")
    return KINDS.get(_key(name), ending)


def header_of(names: Iterable[str]) -> Header:
    """Tell what a table's names say. A DataFrame will do for its names."""
    return _read_header(tuple(names))


@lru_cache
def _read_header(names: tuple[str, ...]) -> Header:
    present = set(map(_letters, names))
    fitting = (each for each in EXPORTS if any(present >= set(map(_letters, sign)) for sign in each.headers))
    export = next(fitting, Export())
    # The name "input_bytes" goes before "input_mb", and otherwise the order is that of names.toml.
    ranked = sorted(names, key=lambda name: (name != "input_bytes", RANKS.get(_key(name), 0)))
    general = Header(export, {name: kind_of(name) for name in ranked}, {})
    kinds = {}
    units = {}
    for known, meaning in export.columns.items():
        for name in general.find(known):
            kinds[name], _, units[name] = meaning.partition(":")
    return Header(export, kinds | general.kinds | kinds, units)


def feature_role(name: object, settled: Settled | None = None) -> Role:
    """Tell what a numeric feature such as "input_gb" or "NumWorkers" means: by `settled`, or else by its name."""
    settled = settled or {}
    for role in FEATURE_ROLES:
        if name in settled.get(role.value, ()):
            return role
    role = FEATURE_ROLE_OF_KIND.get(kind_of(name), Role.OTHER)
    return Role.OTHER if role.value in settled else role


def target_kind(name: object, settled: Settled | None = None) -> TargetKind:
    """Tell what a target such as "Duration" or "cpu_cycles" means. A rate, such as "mb_per_s", is OTHER."""
    if name in (settled or {}).get(Role.TIME.value, ()):
        return TargetKind.TIME
    if RATE.search(_words(name)):
        return TargetKind.OTHER
    if kind_of(name) == "total_cpu" or WORK_WORDS.search(_words(name)):
        return TargetKind.WORK
    return TargetKind.TIME if kind_of(name) in TIME_KINDS else TargetKind.OTHER


def feature_roles(
    features: Iterable[str], target: TargetKind, settled: Settled | None = None
) -> dict[str, Role]:
    """Give each feature its role for a target. A larger cluster lowers a time, but not a total of work."""
    roles = {}
    for name in features:
        role = feature_role(name, settled)
        applies = target is TargetKind.TIME or (target is TargetKind.WORK and role is Role.SIZE)
        roles[name] = role if applies else Role.OTHER
    return roles


def clock_unit_in_name(name: str) -> str | None:
    """Read what comes before the colon in a column such as "Duration (mm:ss)": "h" or "min"."""
    clock_format = CLOCK_FORMAT.search(name)
    if clock_format is None:
        return None
    return "h" if "h" in clock_format[0].lower() else "min"


def may_be_running_time(name: object) -> bool:
    """Tell whether a column with a unit of time can be the wall time of something. cpu_s cannot."""
    return target_kind(name) is not TargetKind.WORK


def names_memory(name: object) -> bool:
    """Tell whether a name is that of a memory, so that the g of 8g in its column means GiB."""
    return kind_of(name) in MEMORY_KINDS


class GivenRoles(NamedTuple):
    """What the user said of the columns, with each name spelled as in the table.

    Attributes:
        roles: the columns of each role that was given. An empty list says that no column has the role.
        units: the unit of each column that was given one. That of a date is the order of its parts.
    """

    roles: dict[str, list[str]]
    units: dict[str, str]


def given_roles(columns: Columns, names: Iterable[str]) -> GivenRoles:
    """Check the user's roles against the names of a table's columns."""
    given = GivenRoles({}, {})
    try:
        for word, text in _pairs(columns):
            _give_role(
                given, match_name(ALIASES.get(folded(word), word), ROLE_WORDS, "role"), text, list(names)
            )
    except InputError as error:
        raise InputError(f"In {option('columns')}: {error}") from None
    return given


def _pairs(columns: Columns) -> list[tuple[str, str]]:
    """Each role with the text of one column."""
    pairs = []
    if isinstance(columns, Mapping):
        for role, texts in columns.items():
            several = [texts] if isinstance(texts, str) else list(texts or [""])
            pairs += [(role, text) for text in several]
    elif columns:
        # Only a comma before the next role ends a name, so a name may hold commas.
        for item in re.split(r",(?=\s*\w+\s*=)", str(columns)):
            role, equals, text = item.partition("=")
            if not equals:
                raise InputError(f'"{item}" has no role. Write it like status=Result,job=JobName.')
            pairs.append((role.strip(), text.strip()))
    return pairs


def _give_role(given: GivenRoles, role: str, text: str, names: list[str]) -> None:
    """Give a role to the column in a text such as "Took" or "Took:ms"."""
    of_role = given.roles.setdefault(role, [])
    if not text:
        return
    has_unit = ":" in str(text) and folded(text) not in map(folded, names)
    typed, word = text.rsplit(":", 1) if has_unit else (text, "")
    name = match_name(typed, names)
    if any(name in others for others in given.roles.values()):
        raise InputError(f"It names {name} twice. A column has one role.")
    if of_role and role not in ROLES_OF_SEVERAL_COLUMNS:
        raise InputError(f"It gives the role {role} to {of_role[0]} and to {name}. Choose one.")
    of_role.append(name)
    if has_unit:
        if role not in UNITS_OF_ROLE:
            raise InputError(f"Only these take something after a colon: {', '.join(UNITS_OF_ROLE)}.")
        units = UNITS_OF_ROLE[role]
        given.units[name] = units[match_name(word, units, "order" if role == "date" else "unit")]
