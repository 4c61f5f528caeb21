"""Reads the reports cuda_gpu_kern_sum and cuda_gpu_trace of `nsys stats --format csv`."""

from contextlib import suppress

from kernels.tables import Table, TableError
from runner.profiles import engines, summary, timeline
from runner.profiles.cells import amount, kernel_name, time_column
from runner.profiles.limits import ProfileError
from runner.profiles.nvtx import StepRanges
from runner.profiles.recording import Recording
from runner.results.breakdown import StepBreakdown

_LEAST_MISSING = 0.1
"""Less than this may be the rounding of the percentages."""


def required_columns(headings: list[str]) -> list[str]:
    """Return the columns that are read from a report with these headings, or none for a report of another kind."""
    total, start, duration = (
        next((each for each in headings if each.startswith(word)), "") for word in ("totaltime", "start", "duration")
    )
    if "name" in headings and "instances" in headings and total:
        return ["name", "instances", total]
    # The traces of API calls and of NVTX ranges have these columns too, and a thread where this has a stream.
    return ["name", start, duration] if "name" in headings and start and duration and "tid" not in headings else []


def is_report_header(keys: list[str]) -> bool:
    """Recognise the header of any report. nsys prints its reports one after another, each under its own header."""
    return not {"name", "kernelname", "operation", "range"}.isdisjoint(keys) and not any(map(str.isdigit, keys))


def read(table: Table, steps: StepRanges) -> StepBreakdown:
    return _summary(table) if "instances" in table.headings else _trace(table, steps)


def _summary(table: Table) -> StepBreakdown:
    time, unit = time_column(table, "Total Time")
    totals: dict[str, summary.Total] = {}
    largest = (0.0, 0.0)
    for row in table.rows:
        calls = amount(row, "instances")
        if not calls.is_integer():
            raise row.error("instances", "a whole number")
        summary.add(totals, kernel_name(row, "name"), summary.Total(int(calls), us := amount(row, time) * unit))
        if "time%" in table.titles:
            with suppress(TableError):  # The percentages only show whether rows were taken out.
                largest = max(largest, (us, amount(row, "time%")))
    breakdown = summary.breakdown("nsys", totals, ["For a timeline, export the report cuda_gpu_trace."])
    us, percent = largest
    missing = 1 - breakdown.kernel_us / us * percent / 100 if us and percent else 0
    return breakdown.model_copy(update={"missing_fraction": round(missing, 3) if missing >= _LEAST_MISSING else 0})


def _trace(table: Table, steps: StepRanges) -> StepBreakdown:
    (start, start_unit), (duration, duration_unit) = time_column(table, "Start"), time_column(table, "Duration")
    recording = Recording()
    for row in table.rows:
        if row.rounding(start) * start_unit > 1:
            raise row.lost_digits(start, "times")
        name, device = kernel_name(row, "name"), row.cells.get("device", "")
        span = amount(row, start) * start_unit, amount(row, duration) * duration_unit
        if name.casefold().startswith(("[cuda memcpy", "[cuda memset", "[cuda unified")):
            recording.add(recording.gpu(device).transfers, *span)
        else:
            recording.add_kernel(recording.gpu(device), *span, name, row.cells.get("strm", ""))
    if not recording.gpus:
        raise ProfileError("The table has no rows.")
    for step, begins, lasts in steps:
        for gpu in recording.gpus.values():
            recording.add(gpu.steps, begins, lasts, engines.STEPS.index(step))
    return timeline.breakdown("nsys", recording, {device: device for device in recording.gpus})
