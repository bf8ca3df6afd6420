"""Writes the figures of a run, and one HTML page that holds them with its tables."""

import base64
import html
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from mpi_pt.analysis import figures, scaling_figures
from mpi_pt.analysis.report.style import Plot
from mpi_pt.analysis.results import SizeResults, verdict_line
from mpi_pt.analysis.scaling.along.output import multicritical_table
from mpi_pt.analysis.scaling.fss import Scaling, multicritical_among, transition, transitions
from mpi_pt.analysis.scaling.output import summary_table, tables
from mpi_pt.analysis.scaling.pooling import Source, by_model, listed, with_samples
from mpi_pt.analysis.scaling.traits import traits_of
from mpi_pt.analysis.tables import Table
from mpi_pt.errors import InputError, StorageError
from mpi_pt.storage.files import refuse_foreign_file

DPI = 200
HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>mpi_pt report</title>
<style>
body { font: 16px/1.45 system-ui, sans-serif; color: #222; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccc }
figure { margin: 1.5rem 0 } img { max-width: 100% } figcaption, .table p { color: #555; font-size: .9rem }
.table { overflow-x: auto; margin: 1.5rem 0 } .table p { margin: .2rem 0 } summary { cursor: pointer }
table { font-size: .92rem; border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: .4rem }
caption { text-align: left; font-weight: 600; white-space: nowrap }
th, td { padding: .15rem .5rem; text-align: right } td { white-space: nowrap }
thead { border-block: 1px solid #222 } tbody { border-bottom: 1px solid #222 }
pre { background: #f4f4f4; padding: .8rem; overflow-x: auto }
.good, .bad { padding: .5rem .8rem; border-left: 4px solid } .good { background: #eef7ee; border-color: #2a7a2a }
.bad { background: #fbeeee; border-color: #b22222 }
</style>
<h1>mpi_pt report</h1>"""

Drawing = Callable[..., Plot]


def _parameters(result: SizeResults) -> list[tuple[str, str, str]]:
    """Heading, heading in LaTeX, and value."""
    rates = result.swap_rate[np.isfinite(result.swap_rate)]
    return [
        ("size", "$L$" if result.plan.dimension else "$N$", str(result.size)),
        ("samples", "$N_s$", str(result.samples)),
        ("runs", "$N_r$", str(result.config.runs)),
        ("temperatures", "$N_T$", str(len(result.temperatures))),
        ("T min", r"$T_\mathrm{min}$", f"{result.temperatures[0]:.4g}"),
        ("T max", r"$T_\mathrm{max}$", f"{result.temperatures[-1]:.4g}"),
        ("warm-up", r"$t_\mathrm{eq}$", str(result.plan.equilibrate)),
        ("measure", r"$t_\mathrm{meas}$", str(result.config.steps.measure)),
        ("least swap", "least swap rate", f"{rates.min():.2f}" if len(rates) else "-"),
        ("round trips", "round trips", f"{result.round_trips:.1f}"),
        ("hard", "hard samples", str(len(result.verdict.hard_samples))),
        ("equilibrated", "equilibrated", "yes" if result.verdict else "no" if result.verdict.failed else "cannot tell"),
    ]


def parameter_table(results: Sequence[SizeResults]) -> tuple[Table, str]:
    """What a paper states about its simulations, as a table and in LaTeX."""
    headers, latex_headers, _ = zip(*_parameters(results[0]), strict=True)
    rows = [[value for *_, value in _parameters(result)] for result in results]
    methods = dict.fromkeys(
        f"Moves: {', '.join(move.kind for move in each.config.moves)}. Exchange: {each.config.exchange.kind}. "
        f"Noise: {each.plan.noise}. Seed: {each.config.seed}."
        for each in results
    )
    head, *body = (" & ".join(cells) + r" \\" for cells in (latex_headers, *rows))
    lines = [r"\begin{tabular}{" + "r" * len(headers) + "}", r"\hline", head, r"\hline", *body, r"\hline"]
    return Table("Simulation parameters", headers, rows, list(methods)), "\n".join([*lines, "\\end{tabular}\n"])


def _drawings(results: Sequence[SizeResults], scaling: Scaling | None) -> Iterator[tuple[Drawing, Any]]:
    """The figures that these results have something to show in."""
    if scaling:
        wanted = {
            scaling_figures.crossings: scaling.ratios,
            scaling_figures.drift: scaling.inverse_nu.mean > 0,
            scaling_figures.collapse: scaling.inverse_nu.mean > 0,
            scaling_figures.peaks: scaling.peaks,
            scaling_figures.effective_exponents: scaling.effective_exponents,
        }
        yield from ((draw, scaling) for draw, present in wanted.items() if present)
    yield figures.observables, results
    if all("entropy" in result.observables for result in results):
        yield figures.thermodynamics, results
    if len({tuple(dict(result.plan.extras.distances)) for result in results}) == 1 and results[0].plan.extras.distances:
        yield figures.correlations, results
    if all(result.config.runs > 1 for result in results):
        yield figures.overlap_distribution, results
        if len(results) > 1:
            yield figures.overlap_by_size, results
    yield figures.energy_distribution, results
    if any(np.isfinite(result.swap_rate).any() for result in results):
        yield figures.exchange, results
        yield figures.round_trips, results
    yield figures.equilibration, results
    if all(result.order == "q" and result.plan.links and "link_overlap" in result.observables for result in results):
        yield figures.link_equilibration, results


def _element(tag: str, text: str, attributes: str = "") -> str:
    return f"<{tag} {attributes}>{html.escape(text)}</{tag}>"


def _table(table: Table) -> str:
    return f'<div class="table">{table.html()}</div>'


def _folded(summary: str, content: str) -> str:
    return f"<details>{_element('summary', summary)}{content}</details>"


class _Writer:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.files: list[Path] = []

    def path(self, name: str) -> Path:
        self.files.append(self._folder / name)
        return self.files[-1]

    def figure(self, draw: Drawing, *data: Any, prefix: str = "") -> str:
        """Saves it as PDF and PNG, and returns it as HTML, with the function's description as its caption."""
        figure, png = draw(*data), self.path(f"{prefix}{draw.__name__}.png")
        figure.savefig(png, dpi=DPI)
        figure.set_layout_engine("none")  # it is laid out now
        with matplotlib.rc_context({"pdf.fonttype": 42}):  # journals refuse Type 3 fonts
            figure.savefig(self.path(f"{prefix}{draw.__name__}.pdf"), metadata={"CreationDate": None})
        source = f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"
        image = f'<img alt="{draw.__name__}" width="{figure.get_figwidth() * 120:.0f}" src="{source}">'
        return f"<figure>{image}{_element('figcaption', draw.__doc__ or '')}</figure>"

    def model(
        self, results: Sequence[SizeResults], scaling: Scaling | None, warnings: list[str], prefix: str
    ) -> list[str]:
        reasons = [f"{result.label}: {result.verdict}" for result in results if not result.equilibrated]
        parameters, latex = parameter_table(results)
        self.path(f"{prefix}parameters.tex").write_text(latex, encoding="utf-8")
        *details, summary = map(_table, tables(scaling)) if scaling else [""]
        return [
            _element("h2", traits_of(results[0].config.model).name),
            *([] if reasons else [_element("p", verdict_line(results), 'class="good"')]),
            *(_element("p", text, 'class="bad"') for text in (*reasons, *warnings)),
            summary,
            _table(parameters),
            _folded("The same in LaTeX", _element("pre", latex)),
            *(self.figure(draw, data, prefix=prefix) for draw, data in _drawings(results, scaling)),
            *([_folded("Crossings and fits", "".join(details))] if details else []),
            *(_folded(f"Observables at {each.label}", _table(each.table(each.scalar_observables))) for each in results),
        ]


def report(sources: Source | Sequence[Source], output: str | os.PathLike[str], **options: Any) -> list[Path]:
    """Write figures and a page into `output`, and return their paths, index.html first. Options are as for `fss`."""
    models = by_model(listed(sources))
    if not any(results for results, _ in models):
        raise InputError("a run has no finished samples yet, so there is nothing to report")
    models, along, at = with_samples(models), options.pop("along", None), options.pop("at", None)
    thresholds: Sequence[Any] = transitions(models, along, at, **options) if along or at else []
    scalings = [
        transition(results, warnings, **options)
        if len(results) > 1 and all(len(result.temperatures) > 1 for result in results)
        else None
        for results, warnings in models
    ]
    refuse_foreign_file(Path(output, "index.html"), "<title>mpi_pt report</title>")
    writer, body = _Writer(Path(output)), []
    try:
        Path(output).mkdir(parents=True, exist_ok=True)
        page = writer.path("index.html")
        for i, found in enumerate(thresholds, start=1):
            *details, summary = map(_table, found.tables())
            body += [summary, _folded("Crossings and fits", "".join(details))]
            if found.fit.ratios:
                prefix = f"line{i}_" if len(thresholds) > 1 else ""
                body.append(writer.figure(scaling_figures.threshold, found, prefix=prefix))
        if len(scaled := [scaling for scaling in scalings if scaling]) > 1:
            ends = multicritical_among([model for model, scaling in zip(models, scalings, strict=True) if scaling])
            body += map(_table, [summary_table(scaled), *([multicritical_table(ends)] if ends else [])])
            body.append(writer.figure(scaling_figures.phase_diagram, scaled, ends))
        for i, ((results, warnings), scaling) in enumerate(zip(models, scalings, strict=True), start=1):
            body += writer.model(results, scaling, warnings, f"model{i}_" if len(models) > 1 else "")
        page.write_text("\n".join([HEAD, *body, "</html>\n"]), encoding="utf-8", errors="replace")
    except OSError as error:
        if isinstance(error, StorageError):
            raise
        raise InputError(f"cannot write the report to {output}: {error.strerror}") from error
    return writer.files
