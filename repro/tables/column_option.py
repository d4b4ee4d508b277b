"""Read --columns, or `columns=` in Python, by which a user gives columns their roles."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from repro.errors import InputError, option
from repro.tables.columns import folded, match_name
from repro.tables.dates import ORDERS
from repro.tables.quantities import SIZE_UNITS, TIME_UNITS
from repro.tables.roles import Role

# Either {"status": "Result", "time": "Took:ms"}, or the text "status=Result,time=Took:ms".
Columns: TypeAlias = Mapping[str, str | Sequence[str] | None] | str | None

ROLE_WORDS = [role.value for role in Role if role is not Role.OTHER]
# A role may also be called by the name of its standard column.
ALIASES = {"runtime_s": "time", "input_bytes": "size", "instance_type": "machine"}
ROLES_OF_SEVERAL_COLUMNS = ("status", "job", "date")
# What may follow a column's name, after a colon.
UNITS_OF_ROLE = {
    "time": TIME_UNITS,
    "size": SIZE_UNITS,
    "memory": SIZE_UNITS,
    "date": {order: order for order in ORDERS},
}


class GivenRoles(NamedTuple):
    """What the user said of the columns, with each name spelled as in the table.

    Attributes:
        roles: the columns of each role that was given. An empty list says that no column has the role.
        units: the unit of each column that was given one. That of a date is the order of its parts.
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
    given = GivenRoles({}, {})
    try:
        for word, text in _pairs(columns):
            _add(given, match_name(ALIASES.get(folded(word), word), ROLE_WORDS, "role"), text, list(names))
    except InputError as error:
        raise InputError(f"In {option('columns')}: {error}") from None
    return given


def _pairs(columns: Columns) -> list[tuple[str, str]]:
    """Each role with the text of one column."""
    pairs = []
    if isinstance(columns, Mapping):
        for role, texts in columns.items():
            several = [texts] if isinstance(texts, str) else list(texts or [""])
            pairs += [(role, text) for text in several]
    elif columns:
        # Only a comma before the next role ends a name, so a name may hold commas.
        for item in re.split(r",(?=\s*\w+\s*=)", str(columns)):
            role, equals, text = item.partition("=")
            if not equals:
                raise InputError(f'"{item}" has no role. Write it like status=Result,job=JobName.')
            pairs.append((role.strip(), text.strip()))
    return pairs


def _add(given: GivenRoles, role: str, text: str, names: list[str]) -> None:
    """Give a role to the column in a text such as "Took" or "Took:ms"."""
    of_role = given.roles.setdefault(role, [])
    if not text:
        return
    has_unit = ":" in str(text) and folded(text) not in map(folded, names)
    typed, word = text.rsplit(":", 1) if has_unit else (text, "")
    name = match_name(typed, names)
    if any(name in others for others in given.roles.values()):
        raise InputError(f"It names {name} twice. A column has one role.")
    if of_role and role not in ROLES_OF_SEVERAL_COLUMNS:
        raise InputError(f"It gives the role {role} to {of_role[0]} and to {name}. Choose one.")
    of_role.append(name)
    if has_unit:
        if role not in UNITS_OF_ROLE:
            raise InputError(f"Only these take something after a colon: {', '.join(UNITS_OF_ROLE)}.")
        units = UNITS_OF_ROLE[role]
        given.units[name] = units[match_name(word, units, "order" if role == "date" else "unit")]
