"""The speed and memory of `repro import`, as ratios to baselines in the same run. Passing a limit fails."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PLAIN = "import json, sys\nfor line in open(sys.argv[1], encoding='utf-8'): json.loads(line)"
# It prints its own time, so that starting Python does not hide how the time grows.
TIMED = (
    "import sys, time, repro; read = repro.import_runs; start = time.perf_counter(); "
    "read(sys.argv[1]); print(time.perf_counter() - start)"
)


def write_log(path: Path, size: int) -> None:
    """Mostly the ends of tasks, each with the accumulables that make up most of a real one."""
    with path.open("w") as file:

        def write(kind: str, **fields: object) -> None:
            print(json.dumps({"Event": f"SparkListener{kind}", **fields}, separators=(",", ":")), file=file)

        write("ApplicationStart", **{"App Name": "made up", "App ID": path.name, "Timestamp": 1_000_000})
        for task in range(size // 3400):
            info = {"Task ID": task, "Launch Time": 1_000_000 + task, "Host": "worker", "Accumulables": []}
            write("TaskStart", **{"Stage ID": 1, "Task Info": info})
            flags = {"Internal": True, "Count Failed Values": True}
            sums = [
                {
                    "ID": n,
                    "Name": f"internal.metrics.metric{n}",
                    "Update": task + n,
                    "Value": task * n,
                    **flags,
                }
                for n in range(20)
            ]
            metrics = {"Executor CPU Time": 10**9 + task, "Input Metrics": {"Bytes Read": task}} | {
                f"Other Metric {n}": n for n in range(30)
            }
            write(
                "TaskEnd",
                **{
                    "Task End Reason": {"Reason": "Success"},
                    "Task Info": info | {"Accumulables": sums},
                    "Task Metrics": metrics,
                },
            )
        write("ApplicationEnd", Timestamp=2_000_000)


def run(*arguments: object) -> tuple[float, float]:
    """A new Python's seconds and peak bytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        write_log(large := Path(name, "large"), 10**9)
        size = large.stat().st_size
        (plain, _), (ours, peak) = (
            run("-c", PLAIN, large),
            run("-c", "from repro.cli.main import main; main()", "import", large),
        )
        large.unlink()
        took = []
        for count in (300, 3000):
            (folder := Path(name, str(count))).mkdir()
            for number in range(count):
                write_log(folder / f"app-{number}", 200_000)
            took.append(
                float(
                    subprocess.check_output([sys.executable, "-c", TIMED, folder], stderr=subprocess.DEVNULL)
                )
            )
    rows = {
        f"a {size / 1e9:.1f} GB log ({ours:.1f} s) over a loop of json.loads ({plain:.1f} s)": (
            ours / plain,
            0.5,
        ),
        "that log, peak memory in MB": (peak / 1e6, 300),
        f"3,000 logs ({took[1]:.1f} s) over 300 ({took[0]:.1f} s)": (took[1] / took[0], 12),
    }
    for label, (value, limit) in rows.items():
        print(f"{label}: {value:.2f} (limit {limit})")
    return any(value > limit for value, limit in rows.values())


if __name__ == "__main__":
    sys.exit(main())
