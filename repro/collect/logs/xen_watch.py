"""Record the CPU use of a Xen pool's VMs while a job runs, and total it as Rizvandi et al. (2012) do:

cycles = the sum, over VMs and samples, of  busy vCPUs × seconds × the clock rate of the VM's host
"""

import fnmatch
import math
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from repro.collect.logs.records import MachineSample, Window
from repro.collect.logs.xen_pool import STEP_S, Host, Pool
from repro.errors import DataWarning, InputError, ReproError

POLL_OVERLAP_S = 3 * STEP_S  # so that a step which a host reports late is not missed
LAST_STEP_TIMEOUT_S = 20  # for the hosts to report the step in which the job ended
LAST_STEP_POLL_S = 1
MAX_UNKNOWN_SHARE = 0.02  # of all the VMs' time; up to this, gaps are filled in
MIN_GAP_S = 1e-3  # less is a rounding error
MAX_VMS_PER_WARNING = 5


class _Step(NamedTuple):
    """`STEP_S` seconds of one VM. `end_s` is by our time, and `clock_hz` is that of the VM's host."""

    end_s: float
    busy_vcpus: float
    clock_hz: float


@dataclass
class _Usage:
    """How many seconds of a window are known for one VM, and the CPU seconds and cycles in them."""

    known_s: float = 0.0
    cpu_s: float = 0.0
    cycles: float = 0.0


class Watch:
    """A context manager that records a pool's VMs while its block runs.

    It polls each host in a thread, because Xen keeps its 5 s samples for only ten minutes. After the block,
    `columns` gives the totals.

    Args:
        pool: an open session with the pool.
        pattern: the names of the VMs to count, with shell wildcards. Control domains never count.
        clock_hz: the clock rate, in hertz, of a host that does not state its own.
        now: gives the time, in seconds since the epoch.
        sleep: waits for a number of seconds.

    Raises:
        InputError: no running VM matches the pattern, or the clock rate of a host is unknown.
        ReproError: a host cannot be polled.
    """

    def __init__(
        self,
        pool: Pool,
        pattern: str = "*",
        clock_hz: float | None = None,
        now: Callable[[], float] = time.time,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._pool = pool
        self._pattern = pattern
        self._now = now
        self._sleep = sleep
        self._hosts = pool.hosts(clock_hz, now)
        self._guests = pool.guests()
        self._running_at_start = {
            vm for vm, guest in self._guests.items() if guest.is_running and self._is_counted(vm)
        }
        if not self._running_at_start:
            raise InputError(f'No running VM of the pool has a name like "{pattern}".')

        self._steps: dict[str, dict[float, _Step]] = defaultdict(dict)  # by VM, and by the host's time
        self._polled_until_s = dict.fromkeys(self._hosts, now())  # by our time
        self._error_by_host: dict[str, str] = {}
        self._has_coarse_samples = False
        self.poll()  # it is better to fail here than after a long job
        if self._error_by_host:
            first_error = next(iter(self._error_by_host.values()))
            raise ReproError(f"The pool cannot be recorded. {first_error}")

    def __enter__(self) -> Self:
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._poll_until_stopped, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def poll(self) -> None:
        """Fetch the new samples of every host. A host's error is kept for a later warning."""
        for host in self._hosts:
            try:
                self._poll_host(host)
            except ReproError as error:
                self._error_by_host[host.name] = str(error)

    def columns(self, start_s: float, end_s: float) -> dict[str, Any]:
        """Total the VMs' CPU use during a job. It first waits for the sample in which the job ended.

        A sample that is partly inside the job's time counts in proportion. A gap in a VM's samples is filled
        with that VM's mean, and gives a `DataWarning`.

        Args:
            start_s: the job's start, in seconds since the epoch.
            end_s: its end, likewise.

        Returns:
            Columns for the job's row: `machines` and `unknown_vm_s`, and also `machine_cpu_s` and
            `cpu_cycles` unless the gaps are too long.
        """
        window = Window(start_s, end_s)
        self._wait_for_samples_until(end_s)
        self._refresh_guests()
        usage_by_vm = {vm: self._usage(vm, window) for vm in self._vms_during(window)}
        usages = usage_by_vm.values()

        gap_s_by_vm = {}
        for vm, usage in usage_by_vm.items():
            gap_s = window.length_s - usage.known_s
            if gap_s > MIN_GAP_S:
                gap_s_by_vm[vm] = gap_s
        unknown_vm_s = round(sum(gap_s_by_vm.values()), 3)
        max_unknown_vm_s = MAX_UNKNOWN_SHARE * window.length_s * len(usages)
        can_fill_gaps = unknown_vm_s <= max_unknown_vm_s and all(usage.known_s for usage in usages)
        for message in self._warning_messages(window, gap_s_by_vm, can_fill_gaps):
            warnings.warn(message, DataWarning, stacklevel=2)

        row: dict[str, Any] = {"machines": len(usages), "unknown_vm_s": unknown_vm_s}
        if can_fill_gaps:
            cpu_s = sum(usage.cpu_s * window.length_s / usage.known_s for usage in usages)
            cycles = sum(usage.cycles * window.length_s / usage.known_s for usage in usages)
            row["machine_cpu_s"] = round(cpu_s, 3)
            row["cpu_cycles"] = round(cycles)
        return row

    def _poll_until_stopped(self) -> None:
        while not self._stop.wait(STEP_S):
            self.poll()

    def _poll_host(self, host: Host) -> None:
        asked_s = self._now()
        start_s = self._polled_until_s[host] + host.ahead_s - POLL_OVERLAP_S
        samples = self._pool.samples(host, start_s)
        for sample in samples:
            if not math.isnan(sample.busy):
                self._add_steps(host, sample)
        ends_s = [sample.end_s - host.ahead_s for sample in samples]
        self._polled_until_s[host] = max(ends_s, default=asked_s)

    def _add_steps(self, host: Host, sample: MachineSample) -> None:
        """Split a sample into steps, and keep those that are new.

        Polls overlap, and a VM's history migrates with it. So a step belongs to the host that first reports it.
        """
        steps = self._steps[sample.machine]
        for offset_s in range(0, round(sample.length_s), STEP_S):
            end_s = sample.end_s - offset_s
            if end_s not in steps:
                steps[end_s] = _Step(end_s - host.ahead_s, sample.busy, host.clock_hz)
                if sample.length_s > STEP_S:
                    self._has_coarse_samples = True

    def _wait_for_samples_until(self, end_s: float) -> None:
        deadline_s = self._now() + LAST_STEP_TIMEOUT_S
        self.poll()
        while self._now() < deadline_s and any(self._last_end_s(vm) < end_s for vm in self._running_at_start):
            self._sleep(LAST_STEP_POLL_S)
            self.poll()

    def _last_end_s(self, vm: str) -> float:
        return max((step.end_s for step in self._steps[vm].values()), default=-math.inf)

    def _refresh_guests(self) -> None:
        try:
            self._guests.update(self._pool.guests())
        except ReproError as error:
            self._error_by_host["the coordinator"] = str(error)

    def _vms_during(self, window: Window) -> list[str]:
        """List the counted VMs that ran at the start, or that appeared during the window."""
        vms = set(self._running_at_start)
        for vm, steps in self._steps.items():
            has_a_step = any(window.start_s < step.end_s < window.end_s for step in steps.values())
            if has_a_step and self._is_counted(vm):
                vms.add(vm)
        return sorted(vms)

    def _is_counted(self, vm: str) -> bool:
        guest = self._guests.get(vm)
        if guest is None:  # a VM that came and went has no record, and so no name
            return fnmatch.fnmatchcase("", self._pattern)
        return not guest.is_control_domain and fnmatch.fnmatchcase(guest.name, self._pattern)

    def _usage(self, vm: str, window: Window) -> _Usage:
        usage = _Usage()
        counted_until_s = window.start_s  # the steps from two hosts can overlap
        for step in sorted(self._steps[vm].values()):
            seconds = min(step.end_s, window.end_s) - max(step.end_s - STEP_S, counted_until_s)
            if seconds > 0:
                usage.known_s += seconds
                usage.cpu_s += seconds * step.busy_vcpus
                usage.cycles += seconds * step.busy_vcpus * step.clock_hz
                counted_until_s = step.end_s
        return usage

    def _warning_messages(
        self, window: Window, gap_s_by_vm: Mapping[str, float], can_fill_gaps: bool
    ) -> list[str]:
        messages = []
        if gap_s_by_vm:
            longest = sorted(gap_s_by_vm, key=lambda vm: -gap_s_by_vm[vm])[:MAX_VMS_PER_WARNING]
            gaps = ", ".join(f"{self._vm_name(vm)} for {gap_s_by_vm[vm]:.0f} s" for vm in longest)
            sentences = [
                f"The CPU of {len(gap_s_by_vm)} VMs is partly unknown: {gaps}.",
                "Each gap is filled with its VM's mean." if can_fill_gaps else "So cpu_cycles is blank.",
                *self._error_by_host.values(),
            ]
            messages.append(" ".join(sentences))
        if self._has_coarse_samples:
            messages.append("A host was out of reach for ten minutes, so some samples are a minute long.")
        if window.length_s < STEP_S:
            messages.append(
                f"The job is shorter than Xen's {STEP_S} s sample, so its cycles are averaged with the time "
                "around it."
            )
        return messages

    def _vm_name(self, vm: str) -> str:
        return self._guests[vm].name if vm in self._guests else vm
