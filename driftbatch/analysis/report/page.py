"""A store as one self-contained page, which shows whatever its variables allow."""

import json
import re
import textwrap
from collections.abc import Sequence

import numpy as np
import xarray as xr

from driftbatch.analysis.drawing import labels
from driftbatch.analysis.report import sections as theory
from driftbatch.analysis.report.exhibits import Section
from driftbatch.analysis.report.lead import lead
from driftbatch.analysis.report.outputs import Outputs
from driftbatch.analysis.report.study import Request, read_study
from driftbatch.analysis.report.tables import Table
from driftbatch.analysis.statistics.budget import RATES
from driftbatch.analysis.statistics.cells import DONE, in_words, job_of
from driftbatch.engine.store.outcomes import Counts, Failure
from driftbatch.errors import InputError
from driftbatch.pages.html import render

#: Marks a page as ours, and so as safe to replace.
GENERATOR = "driftbatch report"
MOST_LABELS, LONGEST_VALUE, LONGEST_NAME = 12, 200, 80


def page(
    dataset: xr.Dataset, name: str, counts: Counts, failures: Sequence[Failure], request: Request
) -> str:
    """The report on the store called `name`. `failures` has its first few failed cells."""
    if counts.done == (status := dataset["status"]).size == counts.total:
        # It need not then be read beside every output.
        dataset = dataset.assign(status=(status.dims, np.broadcast_to(np.int8(DONE), status.shape)))
    sections, not_shown = _sections(dataset, request) if counts.done else ({}, {})
    return render(
        __package__,
        {"file_name": _file_name},
        generator=GENERATOR,
        name=name,
        attrs=dataset.attrs,
        notes=json.loads(dataset.attrs["notes"]),
        seeds=dataset.sizes.get("seed", 0),
        counts=counts,
        left_out=in_words(pending=counts.pending, failed=counts.failed),
        failures=failures,
        sections=sections | {"The job": _job(dataset)},
        not_shown=not_shown,
    )


def _sections(dataset: xr.Dataset, request: Request) -> tuple[dict[str, Section], dict[str, str]]:
    """The sections by title, and the reasons for those that the grid does not allow."""
    sections, not_shown, study, outputs = {}, {}, None, Outputs()
    if found := read_study(dataset, request):
        study, summary = found
        title, sections[title] = lead(dataset, study, summary)
        outputs = Outputs(study.over, study.tune)
        outputs.count(summary, study.variable)
        del found, summary  # It may be large.
    every_output = outputs.read(dataset)

    beside_the_point = set()
    if study and study.is_contest:
        beside_the_point |= {theory.BUDGET, theory.BOUND}
    if study and study.tune:
        beside_the_point.add(theory.LIMITS)
    # α weighs feedback against exogenous drift, so a study of it varies both.
    if "gamma" in job_of(dataset)["params"] or not set(RATES) <= outputs.ranges.keys():
        beside_the_point.add(theory.BUDGET)
    if dataset.sizes.get("horizon", 1) < 2:
        beside_the_point.add(theory.SCALING)
    known = dataset.drop_vars(outputs.unknown)
    drawable = set(known.data_vars).difference(outputs.undrawn)
    for title, needs, make in theory.SECTIONS:
        if title not in beside_the_point and set(needs) <= drawable:
            try:
                sections[title] = make(known)
            except InputError as error:
                not_shown[title] = str(error)
    return sections | {"Every output": every_output}, not_shown


def _file_name(title: str) -> str:
    return re.sub(r'[\s\\/:*?"<>|=,.]+', "-", title).strip("-")[:LONGEST_NAME]


def _job(dataset: xr.Dataset) -> Section:
    axes = []
    for dim, count in dataset["status"].sizes.items():
        values = dataset[dim].values
        shown = values if count <= MOST_LABELS else [*values[:3], "…", values[-1]]
        axes.append([str(dim), ", ".join(map(labels.label, shown)), count])
    fixed = [
        [name, textwrap.shorten(json.dumps(value, ensure_ascii=False), LONGEST_VALUE)]
        for name, value in job_of(dataset)["params"].items()
        if value is not None
    ]
    tables = (
        Table("axes", ["Axis", "Labels", "Count"], axes, 2),
        Table("parameters", ["Parameter", "Value"], fixed, 2),
    )
    versions = ", ".join(map(" ".join, json.loads(dataset.attrs["packages"]).items()))
    hardware = "; ".join(json.loads(dataset.attrs["hardware"]))
    text = f"Created with {versions}." + (hardware and f" Computed on {hardware}.")
    return Section([text], [table for table in tables if table.rows])
