"""What a campaign records about the machine that it runs on."""

import contextlib
import platform
import re
from pathlib import Path
from typing import Any

import psutil

from repro.errors import InputError

BASE_FREQUENCY_KHZ = Path("/sys/devices/system/cpu/cpu0/cpufreq/base_frequency")


def hardware() -> dict[str, Any]:
    """This machine's CPU model, cores, memory and system, as campaign.json stores them."""
    cpuinfo = Path("/proc/cpuinfo").read_text()
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", cpuinfo, flags=re.MULTILINE))
    model = fields.get("model name", platform.machine())
    if "cpu family" in fields:  # a hypervisor may give several generations one name
        model += f" (family {fields['cpu family']}, model {fields['model']})"
    return {
        "cpu_model": model,
        "cores": psutil.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
        "hypervisor": "hypervisor" in fields.get("flags", "").split(),
        "system": f"{platform.system()} {platform.release()} {platform.machine()}",
    }


def nominal_clock_hz() -> float:
    """The CPU's base clock in hertz, or the nearest figure that Linux gives. It scales all cycles alike."""
    with contextlib.suppress(OSError, ValueError):
        return float(BASE_FREQUENCY_KHZ.read_text()) * 1e3
    with contextlib.suppress(OSError, NotImplementedError):
        mhz = psutil.cpu_freq()
        if mhz and (mhz.max or mhz.current):
            return round((mhz.max or mhz.current) * 1e6)
    raise InputError("Linux does not report this CPU's clock. Give it, as in `make measure CLOCK_GHZ=2.5`.")
