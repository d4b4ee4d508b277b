"""What the name of an instance type stands for: its vCPUs, memory, family, generation and architecture."""

import re
from functools import cache
from pathlib import Path

import pandas as pd

from repro.errors import InputError

# 1,050 types without a GPU, with the prices of Linux on demand in us-east-1 on 20 July 2026. The prices are
# from Amazon Web Services (github.com/aws/karpenter-provider-aws, 1d92708; Apache-2.0). The vCPUs, memory and
# architecture are from Spare Cores (github.com/SpareCores/sc-data-dumps, e8749be; CC BY-SA 4.0).
BUILT_IN = Path(__file__).with_name("ec2_instance_types.csv")

SIZE_COLUMNS = ["vcpus", "memory_gib"]
DEFAULT_ARCHITECTURE = "x86_64"
# As in m6i.large, whose family is m6i and whose generation is 6.
EC2_NAME = re.compile(r"(?P<family>[a-z-]+(?P<generation>\d+)[a-z\d-]*)\.[a-z\d-]+")


def built_in_instance_types() -> pd.DataFrame:
    """Read EC2's types, with `instance_type`, `vcpus`, `memory_gib`, `architecture` and `usd_per_hour`."""
    return pd.read_csv(BUILT_IN)


def specifications(own_types: pd.DataFrame | None = None) -> pd.DataFrame:
    """Give `vcpus`, `memory_gib`, `architecture`, `family` and `generation` of each type, indexed by `type_keys`.

    The user's `own_types` replace built-in ones of the same name, but a price list without the sizes describes
    nothing. The generation is 0 where the name does not show one.
    """
    if own_types is None or not any(name in own_types for name in SIZE_COLUMNS):
        return _built_in_specifications()
    for name in ["instance_type", *SIZE_COLUMNS]:
        if name not in own_types:
            raise InputError(f"To describe instance types, the table also needs the column {name}.")
    table = pd.concat(
        [_built_in_specifications(), _describe(own_types.dropna(subset=SIZE_COLUMNS, how="all"))]
    )
    return table[~table.index.duplicated(keep="last")]


def type_keys(names: pd.Series) -> pd.Series:
    """Spell the names of instance types as the index of `specifications` does: in lower case, with no spaces."""
    return names.astype(str).str.strip().str.lower()


def names_machines(column: pd.Series, specs: pd.DataFrame) -> bool:
    """Tell whether a column, whatever its name, holds an instance type that `specs` describes."""
    if pd.api.types.is_numeric_dtype(column):
        return False
    return any(key in specs.index for key in type_keys(column.drop_duplicates()))


@cache
def _built_in_specifications() -> pd.DataFrame:
    # The oldest types are listed as i386, because they can also run 32-bit systems.
    return _describe(built_in_instance_types().replace("i386", DEFAULT_ARCHITECTURE))


def _describe(types: pd.DataFrame) -> pd.DataFrame:
    types = types.set_axis(type_keys(types["instance_type"]))
    table = types[SIZE_COLUMNS].apply(pd.to_numeric, errors="coerce").astype(float)
    is_wrong = ~(table > 0).all(axis="columns")
    if is_wrong.any():
        raise InputError(f"The vcpus and memory_gib of {is_wrong.idxmax()} must be numbers above 0.")
    table["architecture"] = types.get("architecture", DEFAULT_ARCHITECTURE)
    table["architecture"] = table["architecture"].fillna(DEFAULT_ARCHITECTURE)
    families = []
    generations = []
    for name, vcpus in table["vcpus"].items():
        match = EC2_NAME.fullmatch(name)
        # Other clouds put the number of vCPUs in the name, as in n2-standard-8 and Standard_D8s_v5.
        families.append(match["family"] if match else re.sub(rf"(?<!\d){vcpus:g}(?!\d)", "", name, count=1))
        generations.append(int(match["generation"]) if match else 0)
    return table.assign(family=families, generation=generations)
