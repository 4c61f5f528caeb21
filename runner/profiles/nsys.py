"""`nsys stats --format csv`: the reports cuda_gpu_kern_sum and cuda_gpu_trace."""

from runner.profiles import summary, timeline
from runner.profiles.limits import ProfileError
from runner.profiles.recording import Recording
from runner.profiles.table import MICROSECONDS, Table
from runner.results.breakdown import StepBreakdown


def heads(headings: list[str]) -> bool:
    has = {word for word in ("totaltime", "start", "duration") if any(h.startswith(word) for h in headings)}
    is_summary = "totaltime" in has and "instances" in headings
    # The traces of API calls and of NVTX ranges have these columns too, and a thread where this has a stream.
    is_trace = has >= {"start", "duration"} and "tid" not in headings
    return "name" in headings and (is_summary or is_trace)


def read(table: Table) -> StepBreakdown:
    return _summary(table) if "instances" in table.headings else _trace(table)


def _summary(table: Table) -> StepBreakdown:
    time, unit = _time_column(table, "Total Time")
    totals: dict[str, summary.Total] = {}
    for row in table.rows:
        calls = row.number("instances")
        if not calls.is_integer():
            raise ProfileError(f"Line {row.line}: {row.cells['instances']!r} is not a whole number of instances.")
        summary.add(totals, row.name("name"), summary.Total(int(calls), row.number(time) * unit))
    return summary.breakdown("nsys", totals, ["For a timeline, export the report cuda_gpu_trace."])


def _trace(table: Table) -> StepBreakdown:
    (start, start_unit), (duration, duration_unit) = _time_column(table, "Start"), _time_column(table, "Duration")
    recording = Recording()
    for row in table.rows:
        name, device = row.name("name"), row.cells.get("device", "")
        span = row.number(start) * start_unit, row.number(duration) * duration_unit
        if name.casefold().startswith(("[cuda memcpy", "[cuda memset", "[cuda unified")):
            recording.add(recording.gpu(device).transfers, *span)
        else:
            recording.add_kernel(recording.gpu(device), *span, name, row.cells.get("strm", ""))
    if not recording.gpus:
        raise ProfileError("The table has no rows.")
    return timeline.breakdown("nsys", recording, {device: device for device in recording.gpus})


def _time_column(table: Table, title: str) -> tuple[str, float]:
    """The heading, and the microseconds in its unit."""
    for unit, microseconds in MICROSECONDS.items():
        if (heading := title.lower().replace(" ", "") + unit) in table.headings:
            return heading, microseconds
    raise ProfileError(f"The heading {title} needs a unit of time, as in “{title} (ns)”.")
