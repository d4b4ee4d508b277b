import os
import subprocess
import sys
import time

import pytest

from repro.collect.jobs.sampler import Sampler

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sampler needs Linux")

# Works for a known amount of CPU time, writes a known number of bytes, and then waits.
WORKER = """
import os, sys, time
print(flush=True); input()
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end: pass
open(os.devnull, "wb").write(bytes(1_000_000))
open(sys.argv[2], "w"); input()
"""


@pytest.mark.parametrize("work_s", [0, 0.3])
def test_samples_add_up_to_the_work_done_and_leave_the_probe_out(tmp_path, work_s):
    done, allowed = tmp_path / "done", os.sched_getaffinity(0)
    command = [sys.executable, "-c", WORKER, str(work_s), done]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as worker:
        worker.stdout.readline()
        sampler = Sampler(worker.pid, allowed, interval_s=0.005)
        worker.stdin.write(b"\n")

        def ended(wait_s):
            time.sleep(wait_s)
            return done.exists() and len(sampler.samples) >= 40

        assert sampler.sample_until(ended, timeout_s=60)
        worker.kill()
    assert sum(sample.cpu_s for sample in sampler.samples) == pytest.approx(work_s, abs=0.012)
    assert sum(sample.write_bytes for sample in sampler.samples) == 1_000_000
    assert all(sample.probe_us > 0 and sample.rss_bytes > 0 for sample in sampler.samples)
    assert os.sched_getaffinity(0) == allowed


def test_sampling_gives_up_at_the_timeout():
    assert not Sampler(os.getpid(), os.sched_getaffinity(0)).sample_until(time.sleep, timeout_s=0.05)
