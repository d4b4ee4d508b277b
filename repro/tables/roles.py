"""What a column's name says of its role and its unit. No other module reads a meaning into a name.

`meanings.py` weighs this against the column's values, and against what the user said.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache

from repro.tables.quantities import SIZE_UNITS, TIME_UNITS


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

# In camelCase, as in elapsed|Ms, Of|Workers and DPU|Seconds. GiB and vCPUs stay whole.
WORD_BREAK = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z][A-Za-z])(?=[A-Z][a-z]{2}|Ms$)")
# In lower case, as in duration|ms. A database may fold the names that it exports.
UNIT_BREAK = re.compile(r"(duration|elapsed|time)(?=(?:ms|millis|secs?|seconds|mins?|minutes|hours)$)")
# Flattening a scheduler's JSON puts these before a name, as in JobRuns.JobName and new_cluster.num_workers.
JSON_PATH = re.compile(
    r"^(?:(?:job_?runs?|apps?|runs|jobs|steps|dag_runs|task_instances|cluster_spec|new_cluster|status\.timeline)\.)+",
    re.IGNORECASE,
)

# Numeric features
NODE_WORDS = (
    r"\w*nodes?|workers?|executors?|machines?|instances?|servers|hosts|vms|dpus?"
    r"|knoten|n(œ|oe)uds|nodos|nodi|узлы|узлов"
)
CORE_WORDS = r"[nv]?cores?|[nv]?cpus?|slots"
MEMORY_WORDS = r"memory|mem|ram|heap"
ROW_WORDS = r"rows|records|lines|observations"
SIZE_WORDS = rf"input\w*|data(set|size)?|{ROW_WORDS}"
BYTE_WORDS = r"size|bytes|[kmgt]i?b"
GRANTED_WORDS = r"alloc|allocated|req|requested"
# These may stand beside a word of a role, as in num_workers or spark.executor.instances. Any other word
# makes the name that of something else, such as input_split_size or data_skew.
FILLER_WORDS = (
    r"n|num|number|no|of|count|total|in|read|spark|cluster|core|task|raw|file|table|millions?|[km]|\d+"
)
GLUE_CAPACITY = r"(max |allocated )?capacity( dpus?)?"
MACHINE_NAME = (
    r"((new )?cluster |core |worker )?(instance|machine|node|worker|vm) (type( id)?|size)|instance|machine"
)
NOT_INPUT_WORDS = (
    r"out\w*|writ\w+|shuffle\w*|spill\w*|disk|storage|buffer|block|split|peak|max|ave?g?|rss|used"
)

# Targets
WORK_WORDS = r"v?cpu|v?core|dpu|g?cycles|cost|usd|dollars|bytes"
CPU_UNIT = r"s|secs?|seconds|ms|millis|milliseconds|mins?|minutes|h|hours|g?cycles"
TOTAL_CPU_NAME = rf"(total )?cpu ?(time( ({CPU_UNIT}))?|{CPU_UNIT})(?<!cpus)|total cpu( ({CPU_UNIT}))?"
RUNNING_TIME_WORDS = (
    r"(run|wall|exec|execution|elapsed)?time|duration|elapsed|makespan|wall(clock)?"
    r"|dauer|laufzeit|dur[ée]e|temps|duraci[óo]n|duração|tiempo|durata|длительность|время"
)
TIME_WORDS = (
    rf"{RUNNING_TIME_WORDS}|\w*time|latency|wall\w*|m?s|secs?|\w*seconds|millis|mins?|minutes|h|hrs?|hours"
)
WHOLE_RUN_WORDS = r"total|run|running|job|app|application|task|clock|in|raw|real|actual|taken|exec|execution"
NOT_RUNNING_WORDS = r"v?cpu\w*|v?core|dpu|memory|executor|slot|per|usd"  # as in cpu_s and usd_per_hour
# These are units only after the name of a running time. Think of price_us and time_of_day.
DOUBTFUL_UNIT_WORDS = ("m", "d", "day", "days", "us", "ns", "mn")
CLOCK_FORMAT = re.compile(r"\b(?:\[?h+\]?:m+(?::s+)?|m+:s+)\b", re.IGNORECASE)  # as in "Duration (h:mm)"

# Outcomes. The words around "status" are listed, because YARN's logAggregationStatus is not the run's.
STATUS_WORDS = (
    r"(job|run|final|exit)?(status|state)|result|outcome|conclusion"
    r"|ergebnis|zustand|statut|[ée]tat|r[ée]sultat|estado|resultado|stato|esito|статус|результат|状态|结果|結果|상태"
)
OF_THE_RUN_WORDS = (
    r"job|run|task|step|dag|app|application|final|life|cycle|lifecycle|execution|completion|exit"
)
# An outcome of something other than the run, which may fail though the run succeeds.
NOT_OF_THE_RUN_WORDS = (
    r"logs?|aggregation|prev|previous|parent|upstream|expected|sla|notification|email|cleanup|on"
)
EXIT_CODE_NAME = r"((job|derived|app|process) )?(exit|return|ret) ?(code|status|value)|rc|exit"
TERMINATION_CODE_NAME = r"(status )?termination (details )?code"  # Databricks's cause of a run's end
ERROR_TEXT_NAME = r"(error|exception|failure)( (message|msg|reason|code))?"
SUCCESS_FLAG_NAME = r"((is|was) )?(success|successful|succeeded|ok|passed)"
FINISHED_FLAG_NAME = r"((is|was) )?(completed?|finished)"
FAILURE_FLAG_NAME = r"((is|was|has) )?(failed|failure|crashed)|(state )?user cancelled or timedout"

# The names of a job's column, the surest first.
JOB_NAMES = [
    r"job( ?name)?",
    r"dag( id| name)?",
    r"(app|application)( ?name)?",
    r"(pipeline|workflow|workload|benchmark|query|script|program|notebook)( (name|path))?|main class",
]
# These hold a job in some tables, and a label for each run in others.
LABEL_NAME = r"(run )?name"
JOB_ID_NAME = r"job ?id( raw)?|(pipeline|workflow|workload|query) id"
TASK_NAME = r"task( (id|key|name))?"  # a part of a job, in Airflow and Databricks
ID_NAME = r"(\w+ )*(id|uuid|url|arn)|run( (no|number))?|jobid|attempt|try number|retries"

# Dates
START_WORDS = r"start(ed)?(time)?|begin"
END_WORDS = r"(end(ed)?|finish(ed)?|completed|completion)(time)?"
DATE_WORDS = r"date|datum|fecha|дата|timestamp"
MOMENT_WORDS = rf"{DATE_WORDS}|submit(ted)?|launch(ed)?|created|modified|updated|queued|eligible"
BESIDE_DATE_WORDS = r"time|date|timestamp|at|on|utc|local|epoch|ms|run|job"

# A name that only one scheduler's list of runs has, with that list's columns of time and their unit.
SCHEDULERS = {
    r"final status|vcore seconds|application type": (r"elapsed time", "ms"),  # YARN
    r"(state )?(result|life cycle) state|status termination details code": (
        r"(run|execution) duration",
        "ms",
    ),  # Databricks
    r"job run state|glue version": (r"execution time", "s"),  # Glue
    r"dag id": (r"duration", "s"),  # Airflow
    r"elapsed raw|nnodes|alloc (cpus|nodes)": (r"elapsed raw", "s"),  # Slurm
    r"spark user": (r"duration", "ms"),  # the Spark History Server
}


def feature_role(name: object, settled: Settled | None = None) -> Role:
    """Tell what a numeric feature means.

    Args:
        name: the column's name, such as "input_gb", "NumWorkers" or "spark.executor.cores".
        settled: the roles that are not left to names.

    Returns:
        Its role. Unless that is settled, it is OTHER unless every word of the name fits one role.
    """
    settled = settled or {}
    for role in FEATURE_ROLES:
        if name in settled.get(role.value, ()):
            return role
    role = _feature_role_of_name(str(name))
    return Role.OTHER if role.value in settled else role


@cache
def _feature_role_of_name(name: str) -> Role:
    words = [word for word in _words(name) if not re.fullmatch(FILLER_WORDS, word)]
    if _is_made_of(words, MEMORY_WORDS, NODE_WORDS, BYTE_WORDS, GRANTED_WORDS, "per"):
        return Role.MEMORY
    if _is_made_of(words, CORE_WORDS, NODE_WORDS, GRANTED_WORDS, "per|max"):
        return Role.CORES
    if _is_made_of(words, NODE_WORDS, GRANTED_WORDS, "data|max|new") or _is(name, "cluster size"):
        return Role.NODES
    if _is_made_of(words, SIZE_WORDS, BYTE_WORDS) or _is_made_of(words, BYTE_WORDS):
        return Role.SIZE
    return Role.NODES if _is(name, GLUE_CAPACITY) else Role.OTHER


def target_kind(name: object, settled: Settled | None = None) -> TargetKind:
    """Tell what a target means.

    Args:
        name: the column's name, such as "runtime_s", "Duration" or "cpu_cycles".
        settled: the roles that are not left to names.

    Returns:
        Its kind. A rate, such as "mb_per_s", is OTHER.
    """
    if name in (settled or {}).get(Role.TIME.value, ()):
        return TargetKind.TIME
    if _is_rate(name):
        return TargetKind.OTHER
    if _has_word(name, WORK_WORDS):
        return TargetKind.WORK
    return TargetKind.TIME if _has_word(name, TIME_WORDS) else TargetKind.OTHER


def feature_roles(
    features: Iterable[str], target: TargetKind, settled: Settled | None = None
) -> dict[str, Role]:
    """Give each feature the role that it has for a target.

    Args:
        features: the names of the features.
        target: what is predicted. A larger cluster lowers a time, but not a total of work.
        settled: the roles that are not left to names.

    Returns:
        Each feature's role.
    """
    roles = {}
    for name in features:
        role = feature_role(name, settled)
        applies = target is TargetKind.TIME or (target is TargetKind.WORK and role is Role.SIZE)
        roles[name] = role if applies else Role.OTHER
    return roles


def unit_in_name(name: object) -> str | None:
    """Read the unit of a name such as "elapsedMs", "Time (min)" or "input_gb". A rate has none."""
    words = _words(name)
    if _is_rate(name):
        return None
    if words[1:] and words[0] == "min":  # as in min_workers
        words = words[1:]
    if not _is_made_of(list(words[:-1]), RUNNING_TIME_WORDS, WHOLE_RUN_WORDS):
        words = tuple(word for word in words if word not in DOUBTFUL_UNIT_WORDS)
    units = {TIME_UNITS.get(word) or SIZE_UNITS.get(word) for word in words if word != "b"}
    units.discard(None)
    return units.pop() if len(units) == 1 else None


def clock_unit_in_name(name: object) -> str | None:
    """Read what comes before the colon in a column such as "Duration (mm:ss)": "h" or "min"."""
    clock_format = CLOCK_FORMAT.search(str(name))
    if clock_format is None:
        return None
    return "h" if "h" in clock_format[0].lower() else "min"


def scheduler_unit(name: object, all_names: Iterable[object]) -> str | None:
    """Give the unit of a time in a scheduler's list of runs, if the table's other names show whose list it is."""
    all_names = list(all_names)
    for signature, (time_name, unit) in SCHEDULERS.items():
        if _is(name, time_name) and any(_is(other, signature) for other in all_names):
            return unit
    return None


def is_scheduler_export(all_names: Iterable[object]) -> bool:
    """Tell whether a table is a scheduler's list of runs, most of whose columns are bookkeeping."""
    return any(_is(name, "|".join(SCHEDULERS)) for name in all_names)


@cache
def running_time_rank(name: object) -> int | None:
    """Tell how surely a name is that of a whole run's time. 0 is the surest, and None is not at all."""
    words = list(_words(name))
    unit_words = "|".join(TIME_UNITS)
    if _is_rate(name):
        return None
    if _is_made_of(words, RUNNING_TIME_WORDS, WHOLE_RUN_WORDS, unit_words):
        if words == ["time"]:  # It may be the time of day.
            return 3
        return 1 if "execution" in words else 0  # Databricks's leaves out the start of the cluster.
    if _is_made_of(words, unit_words, WHOLE_RUN_WORDS) and unit_in_name(name) and len("".join(words)) > 1:
        return 2
    return None


def may_be_running_time(name: object) -> bool:
    """Tell whether a column with a unit of time can be the wall time of something. cpu_s cannot."""
    return not _is_rate(name) and not _has_word(name, NOT_RUNNING_WORDS)


def names_time(name: object) -> bool:
    """Tell whether a name speaks of any time, so that the m of 5m in its column means minutes."""
    return _has_word(name, rf"{TIME_WORDS}|timeout|timelimit|interval|window|delay|wait")


def names_total_cpu(name: object) -> bool:
    """Tell whether a name is that of all the CPU that a run used, as "cpu_seconds" and "CPU time (ms)" are."""
    return _is(name, TOTAL_CPU_NAME)


def names_usage(name: object) -> bool:
    """Tell whether a name is that of what a run used, such as "vcoreSeconds" or "cost". It is no setting."""
    is_resource_time = _has_word(name, NOT_RUNNING_WORDS) and _has_word(name, r"\w*time|\w*seconds|s|hours")
    return not _is_rate(name) and (is_resource_time or _has_word(name, "cost|rss"))


def may_be_input_size(name: object) -> bool:
    """Tell whether a column of bytes can be the size of the input. One called "Shuffle" or "Heap" cannot."""
    return not _has_word(name, f"{NOT_INPUT_WORDS}|{MEMORY_WORDS}|{NODE_WORDS}|driver|cache")


def names_memory(name: object) -> bool:
    """Tell whether a name speaks of any memory, so that the g of 8g in its column means GiB."""
    return _has_word(name, f"{MEMORY_WORDS}|rss")


def names_bytes(name: object) -> bool:
    """Tell whether a name speaks of a size or of memory, and not of a number of rows."""
    return names_memory(name) or (feature_role(name) is Role.SIZE and not _has_word(name, ROW_WORDS))


def names_executors(name: object) -> bool:
    """Tell whether a count is of Spark's executors, several of which may share a machine."""
    return _has_word(name, "executors?")


def names_stand_in_for_nodes(name: object) -> bool:
    """Tell whether a count only stands in for that of the nodes, as executors and Glue's capacity do."""
    return names_executors(name) or _is(name, GLUE_CAPACITY)


def names_machine(name: object) -> bool:
    """Tell whether a name is that of the instance type, as "WorkerType" and "node_type_id" are."""
    return _is(name, MACHINE_NAME)


def names_version(name: object) -> bool:
    """Tell whether a column holds versions, whose point is no decimal mark."""
    return _has_word(name, "version|release") or _is(name, "spark|hadoop|python|java|scala|emr|glue|dbr")


@cache
def names_status(name: object) -> bool:
    """Tell whether a name is that of a run's outcome in words, as "result_state" and "finalStatus" are."""
    return _is_made_of(list(_words(name)), STATUS_WORDS, OF_THE_RUN_WORDS)


def may_name_status(name: object) -> bool:
    """Tell whether a name such as "spark_result" ends as that of an outcome does. Its values must show the rest."""
    return any(re.fullmatch(f"{STATUS_WORDS}|phase", word) for word in _words(name)[-1:])


def names_other_outcome(name: object) -> bool:
    """Tell whether a name is that of something else's outcome, as YARN's "logAggregationStatus" is."""
    return _has_word(name, NOT_OF_THE_RUN_WORDS)


def names_termination_code(name: object) -> bool:
    """Tell whether a name is that of the cause of a run's end, which has a word for each kind of failure."""
    return _is(name, TERMINATION_CODE_NAME)


def names_error_text(name: object) -> bool:
    """Tell whether a name is one such as "ErrorMessage", whose column is blank for a run that succeeded."""
    return _is(name, ERROR_TEXT_NAME)


def names_exit_code(name: object) -> bool:
    """Tell whether a name is that of an exit code, of which 0 is a success."""
    return _is(name, EXIT_CODE_NAME)


def flag_words(name: object) -> tuple[str, str] | None:
    """Give the outcomes that true and false stand for in a column such as "success" or "is_failed"."""
    if _is(name, SUCCESS_FLAG_NAME):
        return "succeeded", "failed"
    if _is(name, FINISHED_FLAG_NAME):
        return "finished", "incomplete"
    if _is(name, FAILURE_FLAG_NAME):
        return "failed", "finished"
    return None


def job_rank(name: object) -> int | None:
    """Tell how surely a name is that of the job. 0 is the surest, and None is not at all."""
    return next((rank for rank, pattern in enumerate(JOB_NAMES) if _is(name, pattern)), None)


def names_label(name: object) -> bool:
    """Tell whether a name is one such as "name", which may hold the job or a label of each run."""
    return _is(name, LABEL_NAME)


def names_job_id(name: object) -> bool:
    """Tell whether a name is "job_id": that of a job in Databricks, but of a run in Slurm and Hadoop."""
    return _is(name, JOB_ID_NAME)


def names_run_id(name: object) -> bool:
    """Tell whether a name is "run_id", beside which "job_id" is that of a job."""
    return _is(name, "(job )?run id")


def names_task(name: object) -> bool:
    """Tell whether a name is that of a part of a job, which has its own running time."""
    return _is(name, TASK_NAME)


def names_identifier(name: object) -> bool:
    """Tell whether a name is that of an id, or of a number that only counts runs."""
    return _is(name, ID_NAME) and not names_machine(name)


def names_moment(name: object) -> bool:
    """Tell whether a name speaks of a moment, as "startedTime" and "date" do, and not of a length of time."""
    return _has_word(name, f"{START_WORDS}|{END_WORDS}|{MOMENT_WORDS}")


def names_date(name: object) -> bool:
    """Tell whether a name is one such as "run_date", whose numbers are dates, as 20240301 and Excel's 45352 are."""
    return _is_made_of(list(_words(name)), DATE_WORDS, BESIDE_DATE_WORDS, START_WORDS, END_WORDS)


def names_start(name: object) -> bool:
    """Tell whether a name is that of the run's own start. Airflow's data_interval_start is not."""
    return _is_made_of(list(_words(name)), START_WORDS, BESIDE_DATE_WORDS)


def names_end(name: object) -> bool:
    """Tell whether a name is that of the run's own end."""
    return _is_made_of(list(_words(name)), END_WORDS, BESIDE_DATE_WORDS)


@cache
def _words(name: object) -> tuple[str, ...]:
    """Split a name at punctuation and at the capitals of camelCase, into words in lower case."""
    text = JSON_PATH.sub("", CLOCK_FORMAT.sub("", str(name)))
    text = UNIT_BREAK.sub(r"\1 ", WORD_BREAK.sub(" ", text).lower())
    return tuple(re.findall(r"[^\W_]+", text))


def _is(name: object, pattern: str) -> bool:
    """Whether a pattern matches the whole name, as words with a space between them."""
    return re.fullmatch(pattern, " ".join(_words(name))) is not None


def _has_word(name: object, pattern: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in _words(name))


def _is_rate(name: object) -> bool:
    return "/" in str(name) or _has_word(name, "per|throughput")


def _is_made_of(words: list[str], required: str, *allowed: str) -> bool:
    """Whether one word is of the required kind, and each other word is of that or an allowed kind."""
    others = [word for word in words if not re.fullmatch(required, word)]
    if len(others) == len(words):
        return False
    return all(any(re.fullmatch(pattern, word) for pattern in allowed) for word in others)
