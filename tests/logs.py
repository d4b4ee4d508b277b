"""Small logs and recordings, written for these tests."""

import io
import json
import struct

import cramjam
import fastavro
import xxhash
import zstandard

T0 = 1_700_000_000  # 2023-11-14 22:13:20 UTC


def event(kind, **fields):
    named = {name.replace("_", " "): value for name, value in fields.items()}
    return json.dumps({"Event": f"SparkListener{kind}", **named}, ensure_ascii=False).encode() + b"\n"


def task(cpu_s, reason="Success"):
    metrics = {
        "Executor CPU Time": int(cpu_s * 1e9),
        "Executor Deserialize CPU Time": 7,
        "Input Metrics": {"Bytes Read": 50},
    }
    return event("TaskEnd", Task_End_Reason={"Reason": reason}, Task_Metrics=metrics)


def spark_lines(app="app-1", name="sort", result="JobSucceeded", properties=None):
    """60 s, 3.5 CPU s, 100 bytes, and at most 2 executors of 4 cores."""

    def added(executor, host):
        return event("ExecutorAdded", Executor_ID=executor, Executor_Info={"Host": host, "Total Cores": 4})

    return [
        event("LogStart", Spark_Version="3.5.0"),
        event("EnvironmentUpdate", Spark_Properties={"spark.executor.memory": "2g", **(properties or {})}),
        event("ApplicationStart", App_Name=name, App_ID=app, Timestamp=T0 * 1000),
        added("1", "a"),
        added("2", "b"),
        task(1.5),
        task(9, reason="FetchFailed"),
        event("ExecutorRemoved", Executor_ID="1"),
        added("3", "c"),
        event("Custom", Timestamp="noon"),
        task(2),
        event("JobEnd", Job_Result={"Result": result}),
        event("ApplicationEnd", Timestamp=(T0 + 60) * 1000),
    ]


SPARK = b"".join(spark_lines())


def blocks(data, size=300):
    return [data[at : at + size] for at in range(0, len(data), size)]


def zstd(data):
    return b"".join(map(zstandard.compress, blocks(data)))


def lz4(data):
    def block(plain):
        packed = bytes(cramjam.lz4.compress_block(plain, store_size=False))
        checksum = xxhash.xxh32_intdigest(plain, 0x9747B28C) & 0x0FFFFFFF
        return struct.pack("<8sBIII", b"LZ4Block", 0x25, len(packed), len(plain), checksum) + packed

    return b"".join(map(block, blocks(data))) + struct.pack("<8sBIII", b"LZ4Block", 0x15, 0, 0, 0)


def snappy(data):
    packed = [bytes(cramjam.snappy.compress_raw(plain)) for plain in blocks(data)]
    return (
        b"\x82SNAPPY\0" + struct.pack(">II", 1, 1) + b"".join(len(each).to_bytes(4) + each for each in packed)
    )


# 12.5 s and 4.2 CPU s. A failed attempt's record spans lines, one of which looks like a record of the job.
HADOOP_TEXT = rb"""Meta VERSION="1" .
Job JOBID="job_201201010000_0007" JOBNAME="a \"b\" \= c\.d" SUBMIT_TIME="1699999990000" .
Job JOBID="job_201201010000_0007" LAUNCH_TIME="1700000000000" TOTAL_MAPS="3" TOTAL_REDUCES="0" JOB_STATUS="PREP" .
MapAttempt TASK_TYPE="SETUP" TASK_STATUS="FAILED" ERROR="java\.io\.IOException
Job JOBID\=\"job_1_2\" \.
" COUNTERS="{(Task$Counter)(F)[(CPU_MILLISECONDS)(CPU \\(ms\\))(999)]}" .
Job JOBID="job_201201010000_0007" FINISH_TIME="1700000012500" JOB_STATUS="SUCCESS" """ + (
    rb'MAP_COUNTERS="{(Task$Counter)(F)[(CPU_MILLISECONDS)(CPU \\(ms\\))(1)]}" '
    rb'COUNTERS="{(org\.FileInputFormat$Counter)(In)[(BYTES_READ)(Read)(640)]}'
    rb'{(org\.Task$Counter)(F)[(CPU_MILLISECONDS)(CPU \\(ms\\))(4200)]}" .' + b"\n"
)


def _record(name, /, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": key, "type": kind} for key, kind in fields.items()],
    }


def _list(item):
    return {"type": "array", "items": item}


_COUNTERS = _record(
    "Counters",
    name="string",
    groups=_list(
        _record("Group", name="string", counts=_list(_record("Count", name="string", value="long")))
    ),
)
SCHEMA = _record(
    "Event",
    type="string",
    event=[
        _record("Submitted", jobid="string", jobName="string"),
        _record("Inited", jobid="string", launchTime="long", totalMaps="int", totalReduces="int"),
        _record("Attempt", attemptId="string", status=["null", "string"]),
        _record("Finished", jobid="string", finishTime="long", totalCounters=_COUNTERS),
        _record("Unsuccessful", jobid="string", finishTime="long"),
    ],
)


def jhist(binary=False, end="JOB_FINISHED", cpu_ms=4200, schema=SCHEMA):
    """The same job as HADOOP_TEXT."""
    job = {"jobid": "job_1700000000000_0001"}
    counts = {
        "org.FileInputFormatCounter": ("BYTES_READ", 640),
        "org.TaskCounter": ("CPU_MILLISECONDS", cpu_ms),
    }
    groups = [
        {"name": group, "counts": [{"name": name, "value": value}]} for group, (name, value) in counts.items()
    ]
    finish = job | {"finishTime": T0 * 1000 + 12_500}
    events = [
        ("JOB_SUBMITTED", "Submitted", job | {"jobName": 'a "b" = c.d'}),
        ("JOB_INITED", "Inited", job | {"launchTime": T0 * 1000, "totalMaps": 3, "totalReduces": 0}),
        ("MAP_ATTEMPT_STARTED", "Attempt", {"attemptId": "a", "status": None}),
        *[(end, "Finished", finish | {"totalCounters": {"name": "T", "groups": groups}})]
        * (end == "JOB_FINISHED"),
        *[(end, "Unsuccessful", finish)] * (end not in ("JOB_FINISHED", None)),
    ]
    file = io.BytesIO()
    file.write(f"Avro-{'Binary' if binary else 'Json'}\n{json.dumps(schema)}\n".encode())
    for kind, record, fields in events:
        if binary:
            fastavro.schemaless_writer(file, SCHEMA, {"type": kind, "event": (record, fields)})
        else:
            file.write(b" %b\n\n" % json.dumps({"type": kind, "event": {record: fields}}).encode())
    return file.getvalue()


def conf(properties):
    entries = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>"
        for name, value in properties.items()
    )
    return f'<?xml version="1.0"?><configuration>{entries}</configuration>'.encode()


def sar(
    times=("22:13:00", "22:14:00", "22:15:00"), date="2023-11-14", host="a", mark=".", average="Average:"
):
    """On 4 CPUs, a minute 50% busy and a minute 25% busy: 180 CPU s. It starts 20 s before T0."""
    table = f"""
{times[0]}     CPU     %user     %nice   %system   %iowait    %steal     %idle
{times[1]}     all     40_00      0_00     10_00      5_00      5_00     40_00
{times[1]}       0     90_00      0_00     10_00      0_00      0_00      0_00
{times[2]}     all     25_00      0_00      0_00      0_00      0_00     75_00
{average}        all     32_50      0_00      5_00      2_50      2_50     57_50

{times[0]}     CPU       MHz
{times[1]}     all   2400_00
"""
    return f"Linux 6.1.0 ({host}) \t{date} \t_x86_64_\t(4 CPU)\n{table.replace('_', mark)}".encode()


SADF_D = b"""a;-1;2023-11-14 22:12:00 UTC;LINUX-RESTART\t(4 CPU)
# hostname;interval;timestamp;CPU;%user;%nice;%system;%iowait;%steal;%idle
a;60;2023-11-14 22:14:00 UTC;-1;40,00;0,00;10,00;5,00;5,00;40,00
a;60;2023-11-14 22:14:00 UTC;0;90,00;0,00;10,00;0,00;0,00;0,00
a;60;1700000100;-1;25,00;0,00;0,00;0,00;0,00;75,00
"""
_LOADS = {"22:14:00": {"iowait": 5, "steal": 5, "idle": 40}, "22:15:00": {"idle": 75}}
_STATISTICS = [
    {
        "timestamp": {"date": "2023-11-14", "time": time, "tz": "UTC", "interval": 60},
        "cpu-load": [{"cpu": "all", **load}],
    }
    for time, load in _LOADS.items()
]
SADF_J = json.dumps(
    {"sysstat": {"hosts": [{"nodename": "a", "number-of-cpus": 4, "statistics": _STATISTICS}]}}
).encode()

LEGEND = [
    "AVERAGE:host:h:cpu0",
    "AVERAGE:vm:v:cpu0",
    "AVERAGE:vm:v:cpu_usage",
    "MAX:vm:v:cpu0",
    "AVERAGE:vm:v:cpu1",
]
XEN_ROWS = {
    T0 + 100: ["0.9", "0.5", "0.5", "-Infinity", "0.5"],
    T0 + 40: ["NaN", "1", "1", "1", "1.0"],
}  # as sar()


def xen_xml(rows=XEN_ROWS):
    legend = "".join(f"<entry>{entry}</entry>" for entry in LEGEND)
    data = "".join(
        f"<row><t>{t}</t>{''.join(f'<v>{v}</v>' for v in values)}</row>" for t, values in rows.items()
    )
    meta = f"<step>60</step><columns>2</columns><legend>{legend}</legend>"
    return f"<xport><meta>{meta}</meta><data>{data}</data></xport>".encode()


def xen_json(dialect):
    data = [{"t": t, "values": values} for t, values in XEN_ROWS.items()]
    if dialect == "bare":
        rows = ",".join(f"{{t:{t},values:[{','.join(values)}]}}" for t, values in XEN_ROWS.items())
        return f"{{meta: {{step:60,legend:{json.dumps(LEGEND)}}},data:[{rows}]}}".encode()
    meta = {"step": 60, "legend": LEGEND}
    return json.dumps(
        {"meta": meta | {"data": data}} if dialect == "nested" else {"meta": meta, "data": data}
    ).encode()
