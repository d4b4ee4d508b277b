"""Read --columns, or `columns=` in Python, by which a user gives columns their roles."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from repro.errors import InputError, choices
from repro.tables.columns import folded
from repro.tables.quantities import SIZE_UNITS, TIME_UNITS
from repro.tables.roles import Role

# Either {"status": "Result", "time": "Took:ms"}, or the text "status=Result,time=Took:ms".
Columns: TypeAlias = Mapping[str, str | Sequence[str] | None] | str | None

ROLE_WORDS = [role.value for role in Role if role is not Role.OTHER]
# A role may also be called by the name of its standard column.
ALIASES = {"runtime_s": "time", "input_bytes": "size", "instance_type": "machine"}
ROLES_OF_SEVERAL_COLUMNS = ("status", "job", "date")
UNITS_OF_ROLE = {"time": TIME_UNITS, "size": SIZE_UNITS, "memory": SIZE_UNITS}


class GivenRoles(NamedTuple):
    """What the user said of the columns, with each name spelled as in the table.

    Attributes:
        roles: the columns of each role that was given. An empty list says that no column has the role.
        units: the unit of each column that was given one.
    """

    roles: dict[str, list[str]]
    units: dict[str, str]


def given_roles(columns: Columns, names: Iterable[str]) -> GivenRoles:
    """Check the user's roles against a table.

    Args:
        columns: what the user gave.
        names: the table's columns.

    Returns:
        The roles and the units.

    Raises:
        InputError: if a role, a column or a unit is unknown, or a role has too many columns.
    """
    names = list(names)
    given = GivenRoles({}, {})
    for word, text in _pairs(columns):
        role = ALIASES.get(folded(word), folded(word))
        if role not in ROLE_WORDS:
            raise InputError(f'--columns has the role "{word}". {choices(word, ROLE_WORDS)}')
        of_role = given.roles.setdefault(role, [])
        if not text:
            continue
        name, unit = _name_and_unit(role, text, names)
        if any(name in others for others in given.roles.values()):
            raise InputError(f"--columns names {name} twice. A column has one role.")
        if of_role and role not in ROLES_OF_SEVERAL_COLUMNS:
            raise InputError(f"--columns gives the role {role} to {of_role[0]} and to {name}. Choose one.")
        of_role.append(name)
        if unit:
            given.units[name] = unit
    return given


def _pairs(columns: Columns) -> list[tuple[str, str]]:
    """Each role with the text of one column."""
    if not columns:
        return []
    pairs = []
    if isinstance(columns, str):
        # Only a comma before the next role ends a name, so a name may hold commas.
        for item in re.split(r",(?=\s*\w+\s*=)", columns):
            role, equals, text = item.partition("=")
            if not equals:
                raise InputError(f'--columns has "{item}". Write it like status=Result,job=JobName.')
            pairs.append((role.strip(), text.strip()))
    elif isinstance(columns, Mapping):
        for role, texts in columns.items():
            several = [texts] if isinstance(texts, str) else list(texts or [""])
            pairs += [(role, text) for text in several]
    else:
        raise InputError('columns must be a dict of columns by role, such as {"status": "Result"}.')
    return pairs


def _name_and_unit(role: str, text: str, names: list[str]) -> tuple[str, str | None]:
    name = _find(text, names)
    if name is not None:
        return name, None
    start, _, word = str(text).rpartition(":")
    name = _find(start, names)
    if name is None:
        raise InputError(f"--columns has {role}={text}, but there is no such column. {choices(text, names)}")
    units = UNITS_OF_ROLE.get(role)
    if units is None:
        raise InputError(f"--columns has {role}={text}, but only time, size and memory take a unit.")
    unit = units.get(word.strip().lower())
    if unit is None:
        raise InputError(f'--columns gives {name} the unit "{word}". {choices(word, units)}')
    return name, unit


def _find(text: str, names: list[str]) -> str | None:
    if text in names:
        return text
    matches = [name for name in names if folded(name) == folded(text)]
    return matches[0] if len(matches) == 1 else None
