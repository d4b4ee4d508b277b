"""What the lessons import. These names stay compatible, so that a teacher's copies of the lessons keep working."""

from repro.course.data import clock_hz, cpu_runs, lottery, samples, spark_log, tuning_runs
from repro.course.exercises import check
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
    "spark_log",
    "tuning_runs",
]
