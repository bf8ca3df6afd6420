"""Finds the folder of a search, which is named after all that decides its results."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

from mpi_pt.studies.search.problems import Problem

FORMAT = 2


class Named(NamedTuple):
    path: Path
    description: dict[str, Any]
    renormalise: bool | None  # the option as this search must have it


def name_search(problems: list[Problem]) -> Named:
    """A search that was begun in format 1, where no run renormalised, carries on as it began."""
    options, renormalise = _options(problems), problems[0].config.search.renormalise
    search = {key: value for key, value in options["search"].items() if key != "renormalise"}
    begun = _named(problems, {"version": "0.1.0", **options, "search": search}, False)
    if not renormalise and begun.path.is_dir():
        return begun
    return _named(problems, {"format": FORMAT, **options}, renormalise)


def _options(problems: list[Problem]) -> dict[str, Any]:
    """An instance is known by its contents, wherever its file lies."""
    config = problems[0].config
    options = config.model_dump(mode="json", exclude={"output": True, "steps": True, "record": True, "model": {"file"}})
    if "moves" not in config.model_fields_set:
        options["moves"] = None
    instances = [
        [problem.name, problem.graph.ensemble.digest, instance.first_index]
        for problem in problems
        if (instance := problem.graph.ensemble.instance)
    ]
    return {**options, "search": config.search.model_dump(), "instances": instances}


def _named(problems: list[Problem], description: dict[str, Any], renormalise: bool | None) -> Named:
    digest, config = hashlib.sha256(json.dumps(description).encode()).hexdigest()[:10], problems[0].config
    default = Path("runs", problems[0].name) if config.model.file and len(problems) == 1 else Path("runs")
    return Named((config.output or default) / f"search-{digest}", description, renormalise)
