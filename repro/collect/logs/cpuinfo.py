"""Find a CPU's model in /proc/cpuinfo or a kernel's boot log, under the short name that the papers use."""

import re

ARM_IMPLEMENTER = 0x41  # the code of Arm Ltd, whose cores the Gravitons use
GRAVITON_BY_PART = {0xD08: "Graviton 1", 0xD0C: "Graviton 2", 0xD40: "Graviton 3", 0xD4F: "Graviton 4"}

# Trademarks, the clock, the maker, the number of cores, and the 0 that stands for "no version".
FILLER = re.compile(
    r"\((?:R|TM)\)|@.*|\b(?:Intel|AMD|Xeon|CPU|Processor|\d+-Core)\b|(?<=\d) 0(?!\S)", re.IGNORECASE
)

# Each pattern needs a character after the model, because a console may be read in the middle of a line.
MODEL_NAME = re.compile(r"(?:model name\s*: |CPU0: (?=Intel|AMD))(.+?)(?: \(fam.*| stepping \w+)?\r?\n")
POWER_NAME = re.compile(r"^cpu\s+: (POWER\w+)\W", re.MULTILINE)
ARM_IN_CPUINFO = re.compile(r"CPU implementer\s*: 0x(\w+)\s.*?CPU part\s*: 0x([0-9a-f]{3})\s", re.DOTALL)
ARM_IN_BOOT_LOG = re.compile(r"Booting Linux on physical CPU \w+ \[0x([0-9a-f]{2})\w\w([0-9a-f]{3})\w\]")


def short_name(name: str) -> str:
    """Shorten "Intel(R) Xeon(R) CPU E5-2650 0 @ 2.00GHz" to "E5-2650". A "v4" names another chip, and stays."""
    model_words = FILLER.sub(" ", name).split()
    return " ".join(model_words or name.split())


def cpu_model(text: str) -> str | None:
    """Give the short name of the last model in /proc/cpuinfo or a boot log, if any. A line that is cut is ignored."""
    arm_codes = ARM_IN_CPUINFO.findall(text) + ARM_IN_BOOT_LOG.findall(text)
    if arm_codes:
        implementer, part = arm_codes[-1]
        return _arm_name(int(implementer, 16), int(part, 16))
    names = MODEL_NAME.findall(text) + POWER_NAME.findall(text)
    return short_name(names[-1]) if names else None


def _arm_name(implementer: int, part: int) -> str:
    if implementer == ARM_IMPLEMENTER and part in GRAVITON_BY_PART:
        return GRAVITON_BY_PART[part]
    return f"Arm {implementer:#x} {part:#x}"
