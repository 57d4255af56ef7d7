# SPDX-License-Identifier: GPL-2.0
"""The report, in Markdown."""

from collections.abc import Sequence
from statistics import median

from rig import Driver

from .results import NO_DRIVER, Results
from .workload import Metric, Row, Section, Target


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def _summary(results: Results, row: Row, column: str, metric: Metric) -> str:
    if results.has_failed(row, column):
        return "FAILED"
    if not (figures := results.series(row.name, column, metric)):
        return ""
    return f"{_number(median(figures))} ({_number(min(figures))}-{_number(max(figures))})"


def _times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.2f}x"


def _target(results: Results, row: Row, metric: Metric, target: Target) -> str:
    if not target.against:
        return f"{target.least:g} in every round"
    text = f"{target.least:g}x {target.against}"
    # A ratio to another row has no column of its own.
    if not isinstance(target.against, Driver):
        if target.over is not Driver.OURS:
            text += f" over {target.over}"
        ratio = results.ratio(row, metric, target.against, target.over)
        text += f" (is {_times(ratio) or 'unknown'})"
    return text


def _is_worse(results: Results, row: Row, metric: Metric) -> bool:
    ratio = results.ratio(row, metric, Driver.C)
    return ratio is not None and ratio < 1


def _line(results: Results, title: str, row: Row, metric: Metric) -> dict[str, str]:
    cells = {title: row.name, "unit": metric.unit}
    for column in (*Driver, NO_DRIVER):
        cells[column] = _summary(results, row, column, metric)
    for peer in (Driver.C, Driver.SIW):
        cells[f"vs {peer}"] = _times(results.ratio(row, metric, peer))

    verdicts = results.verdicts(row, metric)
    cells["target"] = ", ".join(_target(results, row, metric, target) for target in verdicts)
    if False in verdicts.values():
        cells["met"] = "NO, worse than c" if _is_worse(results, row, metric) else "NO"
    else:
        cells["met"] = "?" if None in verdicts.values() else "yes" if verdicts else ""
    cells["rcvd_batches"] = str(results.batches.get(row.name, ""))
    return cells


def _table(results: Results, section: Section) -> str:
    rows = [
        _line(results, section.title, row, metric)
        for row in section.rows
        for metric in row.workload.metrics
    ]
    header = [column for column in rows[0] if any(cells[column] for cells in rows)]
    lines = [header, *([cells[column] for column in header] for cells in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _tally(results: Results, sections: Sequence[Section]) -> list[str]:
    lines = [(row, metric) for s in sections for row in s.rows for metric in row.workload.metrics]
    verdicts = [met for line in lines for met in results.verdicts(*line).values()]
    sentences = []
    if verdicts:
        met, missed, unknown = map(verdicts.count, (True, False, None))
        sentences.append(f"Targets: {met} met, {missed} missed, {unknown} not measured (?).")
    if worse := dict.fromkeys(row.name for row, metric in lines if _is_worse(results, row, metric)):
        sentences.append(f"Worse than the C driver: {', '.join(worse)}.")
    return sentences


def markdown(results: Results, sections: Sequence[Section]) -> str:
    """A table for each section, and how to read them."""
    notes = [
        *_tally(results, sections),
        f"Rounds: {results.rounds}. Each cell is the median (lowest-highest).",
        "A ratio above 1 means that ours is the better.",
        results.machine,
    ]
    return "\n\n".join([*(_table(results, section) for section in sections), "\n".join(notes)])
