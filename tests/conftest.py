import os

import pytest
from hypothesis import settings

from repro.workloads.build import why_unavailable

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    """Tests of real Hadoop skip where it cannot run, except in CI, where that is a failure."""
    if item.get_closest_marker("hadoop") and (reason := why_unavailable()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
