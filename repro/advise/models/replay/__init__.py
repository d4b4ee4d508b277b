"""Predict a job's time on another cluster by scheduling the tasks of its log again. docs/replay.md has the method.

`task_log` is what a log says, `scheduling` schedules it, `replay_model` combines several logs and adds the
uncertainty, and `replayed` is the `Fitted` that users get. `time_spent` tells where the logged run's time went,
and `findings` what to change.
"""
