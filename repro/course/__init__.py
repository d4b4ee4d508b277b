"""What the lessons import. A teacher's copies of them keep working in later releases."""

from repro.course.checking import check
from repro.course.data import clock_hz, cpu_runs, lottery, samples, tuning_runs
from repro.course.pictures import begin, draw_trace, draw_workflow, slider

__all__ = [
    "begin",
    "check",
    "clock_hz",
    "cpu_runs",
    "draw_trace",
    "draw_workflow",
    "lottery",
    "samples",
    "slider",
    "tuning_runs",
]
