"""The options by which `profile` records a Xen pool's VMs during each run."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from repro.collect.logs.xen_pool import Pool
from repro.collect.logs.xen_watch import Watch
from repro.errors import InputError

MAX_CLOCK_GHZ = 10  # a larger number was meant in another unit


@dataclass(frozen=True)
class XenOptions:
    """Each is the keyword of `profile` with that name, which documents it."""

    xen: str | None = None
    xen_password: str | None = field(default=None, repr=False)
    xen_user: str | None = None
    xen_vms: str | None = None
    xen_ca: str | None = None
    xen_insecure: bool = False
    clock_ghz: float | None = None


@contextlib.contextmanager
def open_pool(options: XenOptions) -> Iterator[Callable[[], Watch] | None]:
    """Log in to the pool, and yield a function that starts a recording. Without a pool, yield None."""
    if not options.xen:
        if options.xen_user or options.xen_vms or options.xen_ca or options.xen_insecure or options.clock_ghz:
            raise InputError("Name the pool too, with --xen URL.")
        yield None
        return
    if options.xen_password is None:
        raise InputError("Give the pool's password as xen_password.")
    clock_hz = None
    if options.clock_ghz is not None:
        if not 0 < options.clock_ghz <= MAX_CLOCK_GHZ:
            raise InputError(f"The clock is in gigahertz, such as 2.5, not {options.clock_ghz:g}.")
        clock_hz = options.clock_ghz * 1e9
    user = options.xen_user or "root"
    pool = Pool(options.xen, user, options.xen_password, options.xen_ca, options.xen_insecure)
    with contextlib.closing(pool):
        yield lambda: Watch(pool, options.xen_vms or "*", clock_hz)
