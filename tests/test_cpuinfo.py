import os
from pathlib import Path

import pytest

from repro.collect.logs.cpuinfo import cpu_model

PUBLIC = {
    "archspec_amazon-cortex_a72": "Graviton 1",
    "archspec_amazon-neoverse_n1": "Graviton 2",
    "archspec_centos7-cascadelake": "Platinum 8260M",
    "archspec_rhel7-broadwell": "E5-2690 v4",
    "archspec_rhel7-haswell": "E5-2680 v3",
    "archspec_rhel7-skylake_avx512": "Gold 6132",
    "archspec_rhel8-power9": "POWER9",
    "archspec_scientific7-k10": "Opteron 6136",
    "archspec_ubuntu18.04-broadwell": "Core i5-5200U",
    "archspec_ubuntu20.04-zen3": "Ryzen 9 5950X",
    "archspec_unknown-sapphirerapids": "Platinum 8480+",
    "jc_cpuinfo2": "Core i5-8279U",
    "jc_stat": None,
}


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("model name\t: Intel(R) Xeon(R) CPU           E5507  @ 2.27GHz\n", "E5507"),
        ("model name : Intel(R) Xeon(R) CPU E5-2650 0 @ 2.00GHz\r\n", "E5-2650"),
        ("model name\t: AMD EPYC 7R32 48-Core Processor\n", "EPYC 7R32"),
        ("[ 0.3] smpboot: CPU0: AMD EPYC 7571 (family: 0x17, model: 0x1, stepping: 0x2)\n", "EPYC 7571"),
        (
            "smpboot: CPU0: Intel(R) Xeon(R) CPU E5-2686 v4 @ 2.30GHz (family: 0x6)\nCPU0: Thermal monitoring\n",
            "E5-2686 v4",
        ),
        (
            "model name\t: ARMv8 Processor rev 1 (v8l)\nCPU implementer\t: 0x41\nCPU part\t: 0xd40\n",
            "Graviton 3",
        ),
        ("[ 0.0] Booting Linux on physical CPU 0x0000000000 [0x413fd0c1]\n", "Graviton 2"),
        ("CPU implementer\t: 0xc0\nCPU part\t: 0xd0c\n", "Arm 0xc0 0xd0c"),
        ("model name\t: Intel(R) Xeon(R) CPU E5-2686", None),  # cut before its v4
        ("", None),
    ],
)
def test_a_model_gets_its_short_name(text, model):
    assert cpu_model(text) == model


@pytest.mark.skipif(not os.environ.get("REPRO_FORMATS"), reason="REPRO_FORMATS names no folder")
@pytest.mark.parametrize(("name", "model"), PUBLIC.items())
def test_public_samples(name, model):
    assert cpu_model(Path(os.environ["REPRO_FORMATS"], "cpuinfo", f"{name}.txt").read_text()) == model
