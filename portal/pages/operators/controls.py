"""Shows the matrix of controls: which fault was tried on which operator, and with what result."""

from collections import defaultdict

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from runner.ladder.rungs import RUNGS
from runner.results import controls as records
from runner.results.controls import Cell

_HONEST = "Right kernels, which must pass"


def matrix(request: HttpRequest) -> HttpResponse:
    found = records.latest()
    groups: dict[str, dict[str, dict[str, Cell]]] = {name: defaultdict(dict) for name in (*RUNGS, _HONEST)}
    for operator, cells in found.operators.items():
        for cell in cells:
            groups[_HONEST if cell.is_honest else cell.rung][cell.name][operator] = cell
    context = {
        "matrix": found,
        "is_shipped": not records.local_file().exists(),
        "caught": sum(cell.holds and not cell.is_honest for cell in found.cells),
        "passed": sum(cell.holds and cell.is_honest for cell in found.cells),
        "broken": [(operator, cell) for operator, cells in found.operators.items() for cell in cells if not cell.holds],
        "groups": {
            group: {
                name: [row.get(operator) for operator in found.operators]
                for name, row in sorted(rows.items(), key=lambda row: -len(row[1]))
            }
            for group, rows in groups.items()
            if rows
        },
    }
    return render(request, "operators/controls.html", context)


def raw(request: HttpRequest) -> HttpResponse:
    return HttpResponse(records.latest().model_dump_json(), content_type="application/json")
