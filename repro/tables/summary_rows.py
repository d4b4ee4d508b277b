"""Find the rows that sum up other rows: totals and averages, in any language or with no label.

Arithmetic alone proves little, because a run of 3 GB may well take as long as those of 1 and 2 GB together. So a
row must also differ from a run, by a label, by blanks, or by its place.
"""

import math
import re
import statistics
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from repro.tables import roles
from repro.tables.cells import Readings, Rows, is_blank, number_readings, plain_words
from repro.tables.quantities import parse_duration, parse_size, quantity_readings

# A label that is enough by itself, unless several rows have it. A job may be called "sum", but then it runs again.
SURE_LABEL = re.compile(
    r"((grand |sub ?-?)?totals?|sum|average|avg|mean|median|gesamt(summe|ergebnis)?|(zwischen)?summe|mittelwert"
    r"|durchschnitt|moyenne|total g[ée]n[ée]ral|promedio|totale|totaal|gemiddelde|razem|итого?|всего|среднее"
    r"|合计|合計|总计|總計|小计|小計|平均值?|합계|평균):?"
)
# A label that counts only if the numbers agree, as in "etl Total", "Total (6 runs)" or "Max".
HINTING_LABEL = re.compile(rf"(.*\W)?({SURE_LABEL.pattern}|min(imum)?|max(imum)?)(\W.*)?")
MIN_ROWS_SUMMED = 2
MIN_ROWS_SUMMED_UNMARKED = 3  # if nothing but its place sets the row apart
MIN_SHARE_UNIQUE = 0.8  # of the values in a column of ids
ROUNDING = 0.5001  # of the last digit that is shown
MAX_RELATIVE_ROUNDING = 0.02  # Otherwise a run of "1 TB" in "1 h" would pass for the sum of many things.
SUM_TOLERANCE = 0.001  # relative, for a sum of numbers that are shown rounded


class _Match(NamedTuple):
    """How a row's numbers relate to those of some runs."""

    is_sum: bool
    varying_columns: int  # how many of the columns that agree have more than one value among the runs
    has_new_fraction: bool  # whether it has a fraction in a column of whole numbers


class _Signs(NamedTuple):
    """What sets a row apart from the runs above it, besides its numbers."""

    has_gaps: bool
    has_odd_label: bool
    is_set_apart: bool
    ends_group: bool


class _Runs:
    """Some runs, with their total time, so that most rows are ruled out without adding them up again."""

    def __init__(self) -> None:
        self.lines: list[int] = []
        self._totals: Counter[str] = Counter()  # by decimal mark
        self._counts: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self.lines)

    def add(self, line: int, time: Readings) -> None:
        self.lines.append(line)
        self._totals.update(time)
        self._counts.update(time.keys())

    def may_give(self, cell: str) -> bool:
        """Whether the time in a cell is close to the runs' total or mean."""
        for mark, amount in _amounts(cell).items():
            total = self._totals[mark]
            for summary in (total, total / max(self._counts[mark], 1)):
                if math.isclose(
                    amount, summary, rel_tol=SUM_TOLERANCE, abs_tol=max(ROUNDING, _rounding(cell, mark))
                ):
                    return True
        return False


def summary_lines(header: list[str], rows: Rows) -> set[int]:
    """Find the totals and averages among the rows below a header.

    Args:
        header: the names of the columns.
        rows: the rows that are not blank. None is shorter than the header.

    Returns:
        Their line numbers.
    """
    return _Finder(header, rows).find()


class _Finder:
    def __init__(self, header: list[str], rows: Rows) -> None:
        self.rows = rows
        self.lines = list(rows)
        self.width = len(header)
        self.label_counts = Counter(self._label(line) for line in rows)
        self.time_position = self._find_time(header)
        self.id_position = header.index("run_id") if "run_id" in header else None
        self.unique_positions = []  # of the columns in which few values repeat, such as ids and dates
        self.spaced_positions = []  # of those in which most values have a space
        for position in range(self.width):
            cells = [row[position] for row in rows.values() if row[position]]
            if len(set(cells)) >= MIN_SHARE_UNIQUE * len(cells):
                self.unique_positions.append(position)
            if sum(" " in cell for cell in cells) > len(cells) / 2:
                self.spaced_positions.append(position)

    def find(self) -> set[int]:
        found: set[int] = set()
        runs = _Runs()
        group = _Runs()  # the runs since the last summary, or those that it summed up
        follows_summary = False
        for index, line in enumerate(self.lines):
            if index == 0:
                is_summary = self._is_sure(line) or self._sums_up_from_above()
            else:
                is_summary = self._is_sure(line) or self._sums_up(index, [group, runs], follows_summary)
            if is_summary:
                found.add(line)
            else:
                if follows_summary:
                    group = _Runs()
                group.add(line, self._time(line))
                runs.add(line, self._time(line))
            follows_summary = is_summary
        return found

    def _label(self, line: int) -> str:
        return plain_words(next((cell for cell in self.rows[line] if cell), ""))

    def _is_sure(self, line: int) -> bool:
        label = self._label(line)
        is_named_so = self.label_counts[label] == 1 and SURE_LABEL.fullmatch(label) is not None
        return is_named_so and not self._has_run_id(line)

    def _has_run_id(self, line: int) -> bool:
        return self.id_position is not None and self._is_id(line, self.id_position)

    def _is_id(self, line: int, position: int) -> bool:
        """Whether a cell has a digit, and is not a phrase such as "Total (3)" among ids of one word."""
        cell = self.rows[line][position]
        return re.search(r"\d", cell) is not None and (" " not in cell or position in self.spaced_positions)

    def _find_time(self, header: list[str]) -> int | None:
        """The position of the running time, or else of the last amount. A summary has a value there."""
        sample = [self.rows[line] for line in self.lines[:: 1 + len(self.lines) // 20]]
        positions = [each for each in range(self.width) if any(_amounts(row[each]) for row in sample)]
        times = [each for each in positions if roles.running_time_rank(header[each]) is not None]
        return times[0] if times else max(positions, default=None)

    def _sums_up_from_above(self) -> bool:
        first, *below = self.lines
        if len(below) < MIN_ROWS_SUMMED_UNMARKED or not self._time(first) or self._has_own_identity(first):
            return False
        if not self._has_gaps(first, below[0]) and not self._has_odd_label(first, below[0]):
            return False
        match = self._match(first, below, is_hinted=False)
        return match is not None and match.is_sum

    def _sums_up(self, index: int, groups: list[_Runs], follows_summary: bool) -> bool:
        line = self.lines[index]
        if self.time_position is None or not groups[0] or not self._time(line) or self._has_run_id(line):
            return False
        last_run = groups[0].lines[-1]
        if follows_summary and _amounts(self.rows[last_run][0]) and _is_word(self.rows[line][0]):
            return True  # It is one more statistic, such as a count or a standard deviation.
        if self._has_hinting_label(line, last_run):
            return any(self._match(line, runs.lines, is_hinted=True) for runs in groups)
        time = self.rows[line][self.time_position]
        groups = [runs for runs in groups if len(runs) >= MIN_ROWS_SUMMED and runs.may_give(time)]
        if not groups or self._has_own_identity(line):
            return False
        signs = _Signs(
            has_gaps=self._has_gaps(line, last_run),
            has_odd_label=self._has_odd_label(line, last_run),
            is_set_apart=follows_summary or self._follows_blank_line(index),
            ends_group=self._ends_group(index),
        )
        if not any(signs):
            return False
        return any(
            _is_proof(self._match(line, runs.lines, is_hinted=False), signs, len(runs)) for runs in groups
        )

    def _has_hinting_label(self, line: int, run_line: int) -> bool:
        new_words = set(_words(self.rows[line])) - set(self.rows[run_line])
        has_hint = any(HINTING_LABEL.fullmatch(plain_words(word)) for word in new_words)
        return has_hint and not self._starts_job(line)

    def _time(self, line: int) -> Readings:
        return {} if self.time_position is None else _amounts(self.rows[line][self.time_position])

    def _has_own_identity(self, line: int) -> bool:
        """Whether a row has an id or a date, as only a run does."""
        row = self.rows[line]
        return any(self._is_id(line, each) and not _amounts(row[each]) for each in self.unique_positions)

    def _starts_job(self, line: int) -> bool:
        """Whether the next row has all the same words, as the next run of a job called "sum" would."""
        next_row = self.rows.get(line + 1)
        return next_row is not None and _words(next_row) == _words(self.rows[line])

    def _has_gaps(self, line: int, run_line: int) -> bool:
        """Whether a row lacks the run's first cell, or any of its numbers."""
        row = self.rows[line]
        run = self.rows[run_line]
        lacks_first_cell = bool(run[0]) and not row[0]
        return lacks_first_cell or any(
            _amounts(run[each]) and not _amounts(row[each]) for each in range(self.width)
        )

    def _has_odd_label(self, line: int, run_line: int) -> bool:
        """Whether a row's only text is a word that the run does not have, and that the next row does not repeat."""
        words = _words(self.rows[line])
        return len(words) == 1 and words[0] not in self.rows[run_line] and not self._starts_job(line)

    def _follows_blank_line(self, index: int) -> bool:
        is_double_spaced = self.lines[1] - self.lines[0] > 1
        return self.lines[index] - self.lines[index - 1] > 1 and not is_double_spaced

    def _ends_group(self, index: int) -> bool:
        """Whether a row is among the last two, or comes before a blank line or the runs that we added."""
        if index >= len(self.lines) - 2 or self._follows_blank_line(index + 1):
            return True
        return self.id_position is not None and bool(self.rows[self.lines[index + 1]][self.id_position])

    def _match(self, line: int, runs: list[int], is_hinted: bool) -> _Match | None:
        """Compare each number of a row with the runs. The time must be their sum or mean, unless a label hints."""
        assert self.time_position is not None
        others = [each for each in range(self.width) if each != self.time_position]
        for mark in ".,":
            agreements: list[_Match] = []
            for position in [self.time_position, *others]:
                cell = self.rows[line][position]
                values = []
                if _amounts(cell):
                    cells = (self.rows[run][position] for run in runs)
                    values = [_amounts(each)[mark] for each in cells if mark in _amounts(each)]
                if not values and position != self.time_position:
                    continue
                agreement = _agreement(cell, mark, values, is_hinted)
                if agreement is None and agreements and cell == str(len(runs)):  # It counts the runs.
                    continue
                if agreement is None:
                    break
                agreements.append(agreement)
            else:
                time = agreements[0]
                if time.is_sum or time.varying_columns or is_hinted:
                    varying = sum(each.varying_columns for each in agreements)
                    return _Match(time.is_sum, varying, any(each.has_new_fraction for each in agreements))
        return None


def _is_proof(match: _Match | None, signs: _Signs, run_count: int) -> bool:
    """Whether a row's numbers and its other signs together are too much for a coincidence."""
    if match is None:
        return False
    has_two_columns = match.varying_columns > 1
    if signs.has_gaps:
        return match.is_sum or has_two_columns or signs.ends_group
    has_many_runs = run_count >= MIN_ROWS_SUMMED_UNMARKED
    if match.is_sum and signs.has_odd_label:
        return has_two_columns or has_many_runs
    if match.is_sum:
        return has_two_columns and has_many_runs
    if signs.has_odd_label:
        return match.has_new_fraction or (has_two_columns and signs.ends_group)
    return has_two_columns and has_many_runs and (match.has_new_fraction or signs.is_set_apart)


def _is_word(cell: str) -> bool:
    return not is_blank(cell) and not _amounts(cell)


def _words(row: list[str]) -> list[str]:
    return [cell for cell in row if cell and not _amounts(cell)]


def _agreement(cell: str, mark: str, values: list[float], is_hinted: bool) -> _Match | None:
    """How one cell sums up the values above it, or None if it does not."""
    amount = _amounts(cell).get(mark)
    if amount is None or not values:
        return None
    rounding = _rounding(cell, mark)
    are_whole = rounding <= ROUNDING and all(value == int(value) for value in values)
    total = math.fsum(values)
    sum_tolerance = 0 if are_whole else max(rounding, SUM_TOLERANCE * abs(total))
    is_sum = len(values) > 1 and abs(amount - total) <= sum_tolerance and amount > max(values)
    summaries = [total / len(values)]
    if is_hinted:
        summaries += [min(values), max(values), statistics.median(values)]
    if not is_sum and all(abs(amount - summary) > rounding for summary in summaries):
        return None
    varies = is_sum or min(values) < max(values)
    return _Match(is_sum, int(varies), has_new_fraction=are_whole and amount != int(amount))


def _rounding(cell: str, mark: str) -> float:
    """How far the true value may be from what a cell shows: 0.05 for "2.5", and 30 for "1h 56m"."""
    if number_readings(cell):
        decimals = re.search(rf"{re.escape(mark)}(\d+)", cell)
        return ROUNDING * 10 ** -(len(decimals[1]) if decimals else 0)
    last_place = re.sub(r"0(?=\D*$)", "1", re.sub(r"\d", "0", cell))
    rounding = ROUNDING * _amounts(last_place).get(mark, 1)
    return min(rounding, MAX_RELATIVE_ROUNDING * abs(_amounts(cell).get(mark, 0)))


@lru_cache(maxsize=2**16, typed=True)
def _amounts(cell: str) -> Readings:
    """A cell's value as a number, in seconds or in bytes."""
    if is_blank(cell) or not cell.lstrip("$-+.,")[:1].isdigit():
        return {}
    return (
        number_readings(cell)
        or quantity_readings(cell, parse_duration)
        or quantity_readings(cell, parse_size)
    )
