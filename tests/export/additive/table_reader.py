"""Scores rows from an exported table by the manual's rules. It knows nothing of Sapwood."""

import csv
import datetime
import json
import math
from collections import defaultdict
from zoneinfo import ZoneInfo

import openpyxl

TEXTS = ("term", "band", "band_2", "kind", "column", "part", "categories", "note")


def read_lines(path):
    if path.suffix == ".xlsx":
        names, *lines = openpyxl.load_workbook(path).active.values
        return [dict(zip(names, line, strict=True)) for line in lines]
    with path.open(newline="", encoding="utf-8") as file:
        return [{name: typed(name, cell) for name, cell in line.items()} for line in csv.DictReader(file)]


def typed(name, cell):
    if not cell:
        return None
    return cell.removeprefix("'") if name.removesuffix("_2") in TEXTS else float(cell)


def number_of(cell, part):
    if part is None:
        return cell
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    if not isinstance(cell, datetime.datetime):
        cell = datetime.datetime.combine(cell, datetime.time())
    if part == "seconds":
        return cell.replace(tzinfo=cell.tzinfo or datetime.UTC).timestamp()
    name, _, zone = part.partition(" in ")
    clock = cell.astimezone(ZoneInfo(zone)) if zone else cell
    return clock.isoweekday() if name == "weekday" else getattr(clock, name)


def holds(line, lines, row, end):
    """Whether the row's cell lies in one of the line's two bands."""
    cell, kind = row[line["column" + end]], line["kind" + end]
    listed = {own["categories" + end]: own["kind" + end] for own in lines if own["categories" + end]}
    named = f"{cell:%Y-%m-%dT%H:%M:%S}" if isinstance(cell, datetime.date) else cell
    found = next((text for text in listed if named in json.loads(text)), None)
    if cell is None or cell == "" or cell != cell or listed.get(found) == "missing":
        return kind == "missing"
    if kind == "range":
        number, lower, upper = number_of(cell, line["part" + end]), line["lower" + end], line["upper" + end]
        return (lower is None or number > lower) and (upper is None or number <= upper)
    return kind == "unseen" if found is None else line["categories" + end] == found


def lines_met(lines, row):
    """The base line, and the one line of each term that holds the row."""
    terms = defaultdict(list)
    for line in lines:
        if line["kind"] not in ("base", "exposure", "offset", "cutoff"):
            terms[line["term"]].append(line)
    met = [lines[0]]
    for own in terms.values():
        ends = ["", "_2"] if own[0]["column_2"] else [""]
        [line] = [line for line in own if all(holds(line, own, row, end) for end in ends)]
        met.append(line)
    return met


def total(lines, row, amount="effect"):
    offsets = [line[amount] * row[line["column"]] for line in lines if line["kind"] == "offset"]
    return sum(line[amount] for line in lines_met(lines, row)) + sum(offsets)


def product(lines, row):
    exposures = [row[line["column"]] for line in lines if line["kind"] == "exposure"]
    return math.prod([*(line["multiplier"] for line in lines_met(lines, row)), *exposures])
