"""All that finite-size scaling knows of a model besides its data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mpi_pt.config.model import ModelConfig
from mpi_pt.config.model.disorder import RandomField
from mpi_pt.config.model.lattices import AXES
from mpi_pt.config.model.order import favoured_patterns
from mpi_pt.storage.plan import Plan

Phase = Literal["ferromagnetic", "antiferromagnetic", "stripe", "spin-glass", "unidentified"]
GLASS_IN_2D = "a spin glass in two dimensions orders only at T = 0"
# ω and the amplitude where no operator gives a slower correction than the part of χ that is not singular, L^(η − 2).
BACKGROUND_IN_2D = (1.75, 0.25), 3.0
_BINDER_DRIFT = 3.0  # the amplitude on graphs. The Sherrington–Kirkpatrick glass has about −2.5.
_UNKNOWN_MODEL = "nothing is known of this model's order, so the fits assume only a correction with ω = 1.0(4)"
_SIZE_IS_SPINS = "the size is the number of spins, so ν stands for ν times the dimension"


@dataclass(frozen=True)
class ScalingTraits:
    """The defaults assume nothing."""

    name: str = "unknown model"
    dimension: int | None = None  # if the order parameter falls as L^(2 − d − η)
    disordered: bool = False
    field: Literal["none", "uniform", "random", "other"] = "none"  # a random field has zero mean
    phase: Phase = "unidentified"  # the order that the couplings favour
    needs_even_sizes: bool = False  # for that order to fit the box
    no_transition: str = ""  # why the model orders only at T = 0, if that is known
    mean_field: bool = False  # then the curves of ξ/L do not cross at Tc
    omega: tuple[float, float] = (1.0, 0.2)  # the exponent of the correction to scaling, and its uncertainty
    amplitude: float = 1.0  # the usual size of that correction
    p: tuple[tuple[str, float], ...] = ()  # by direction, which places the model in a phase diagram
    notes: tuple[str, ...] = ()  # what a reader of the fits must know

    @property
    def random_signs(self) -> bool:
        """Without them, disorder cannot turn a magnet into a glass."""
        return any(0 < share < 1 for _, share in self.p)


def traits_of(model: ModelConfig, plan: Plan | None = None) -> ScalingTraits:
    """The plan holds what was seen in the samples of a model that is not built in."""
    seen = (plan and plan.traits) or model.traits
    traits = ScalingTraits(_name(model), disordered=seen.disordered, field=seen.field)
    if not model.built_in:
        notes = (_UNKNOWN_MODEL, _SIZE_IS_SPINS) if not model.size else (_UNKNOWN_MODEL,)
        dimension = plan.dimension if plan and model.size and seen.field == "none" else None
        return replace(traits, dimension=dimension or None, omega=(1.0, 0.4), notes=notes)
    traits = replace(traits, p=tuple(zip(model.directions, model.negative_shares, strict=True)))
    return _on_a_graph(traits, model) if model.graph else _on_a_lattice(traits, model)


def as_glass(traits: ScalingTraits) -> ScalingTraits:
    """The same model, once it is known to order as a spin glass if it orders at all."""
    no_transition = GLASS_IN_2D if traits.dimension == 2 else ""
    omega, amplitude = ((0.33, 0.1), traits.amplitude) if traits.mean_field else ((1.0, 0.2), 0.5)
    return replace(traits, phase="spin-glass", no_transition=no_transition, omega=omega, amplitude=amplitude)


def _on_a_graph(traits: ScalingTraits, model: ModelConfig) -> ScalingTraits:
    """In mean-field theory the scaling window narrows as N^(−1/3) in a glass, and as N^(−1/2) in a magnet."""
    graph, glassy = model.graph, model.traits.glassy
    assert graph
    sigma = graph.sigma or 0.0
    mean_field = sigma <= (2 / 3 if glassy else 3 / 4)
    amplitude = 1.0 if traits.field == "none" else _BINDER_DRIFT
    traits = replace(traits, mean_field=mean_field, amplitude=amplitude, notes=(_SIZE_IS_SPINS,))
    traits = as_glass(traits) if glassy else replace(traits, phase="ferromagnetic", omega=(0.5, 0.1))
    if not mean_field:
        traits = replace(
            traits, dimension=1 if traits.field == "none" else None, omega=(0.4, 0.2), amplitude=_BINDER_DRIFT, notes=()
        )
    if sigma > 1 or (sigma == 1 and glassy):
        return replace(traits, no_transition="with bonds of so short a range, a chain orders only at T = 0")
    kept = (1 - model.dilution.sites) * (1 - model.dilution.bonds)
    if graph.degree is not None and kept * (graph.degree - (graph.kind == "random_regular")) <= 1:
        return replace(traits, no_transition="so sparse a graph orders only at T = 0")
    return traits


def _on_a_lattice(traits: ScalingTraits, model: ModelConfig) -> ScalingTraits:
    (phase, no_transition, alternates), (omega, amplitude) = _expected_order(model), _usual_correction(model)
    if traits.field == "random" and model.dimension <= 2:
        no_transition = "random fields leave no order in one or two dimensions"
    if "antiperiodic" in model.boundary_by_axis and phase != "spin-glass":  # which forces a domain wall
        phase = "unidentified"
    traits = replace(
        traits,
        dimension=model.dimension if traits.field in ("none", "uniform") or phase == "spin-glass" else None,
        phase=phase,
        needs_even_sizes=alternates and "periodic" in model.boundary_by_axis,
        no_transition=no_transition,
        omega=omega,
        amplitude=amplitude,
    )
    return as_glass(traits) if phase == "spin-glass" else traits


def _expected_order(model: ModelConfig) -> tuple[Phase, str, bool]:
    """The order that the couplings favour, why it exists only at T = 0 if so, and whether cells alternate in it."""
    known = model.traits
    strengths = np.hypot(model.strength_by_direction, model.couplings.mean)
    nearest_only = not (model.plaquette or any(model.further))
    coupled_dimensions = min(model.dimension, int(np.count_nonzero(strengths)))
    if nearest_only and coupled_dimensions < 2:
        return "unidentified", "a chain orders only at T = 0", False
    if known.glassy and coupled_dimensions > 2:
        return "spin-glass", "", False
    if known.glassy:
        # Unequal strengths or further couplings can restore the order of a magnet.
        is_glass = nearest_only and (model.couplings.kind == "gaussian" or len(set(strengths[strengths > 0])) == 1)
        return "unidentified", GLASS_IN_2D if is_glass else "", False
    if not (lowest := favoured_patterns(model)):
        return "unidentified", "", False
    if len(lowest) > 2:  # in three dimensions, fluctuations can still choose among them
        degenerate = model.dimension == 2 and not (model.plaquette or model.further[1] or known.disordered)
        why = "these couplings are fully frustrated, and order only at T = 0" if degenerate else ""
        return "unidentified", why, False
    if (lowest[0].bonds == 1).all():
        return "ferromagnetic", "", False
    phase: Phase = "antiferromagnetic" if (lowest[0].bonds == -1).all() else "stripe"
    return phase, "", bool((lowest[0].steps == -1).any())


def _usual_correction(model: ModelConfig) -> tuple[tuple[float, float], float]:
    """ω of a magnet with its uncertainty, and the amplitude. Small lattices cannot measure them."""
    strengths = [strength for strength in model.strength_by_direction if strength]
    periodic, disordered = set(model.boundary_by_axis) == {"periodic"}, model.traits.disordered
    if len(set(strengths)) > 1:
        # The correlations stretch along one axis, so the lattice acts as a smaller one, and scaling sets in slowly.
        return (0.8, 0.2), float(np.sqrt(max(strengths) / min(strengths)))
    if periodic and model.dimension == 3:
        return (0.6, 0.3) if disordered else (0.83, 0.1), 1.0  # disorder adds a slower correction, near 0.3
    if periodic and model.dimension == 2 and not disordered and min(model.further) >= 0:
        return BACKGROUND_IN_2D
    return (1.0, 0.2), 1.0


def _name(model: ModelConfig) -> str:
    """Such as 'cubic, bimodal, p(xy) = 0.176, p(z) = 0'."""
    if not model.built_in:
        function = model.model_dump(include={"generator"})["generator"]
        return f"generator {function}" if function else "instance files" if model.files else "instance"

    def by_letter(symbol: str, letters: Sequence[str], values: Sequence[float]) -> list[str]:
        groups: dict[float, str] = {}
        for letter, value in zip(letters, values, strict=False):
            groups[value] = groups.get(value, "") + letter
        if len(groups) == 1:
            return [f"{symbol} = {values[0]:g}"]
        return [f"{symbol}({group}) = {value:g}" for value, group in groups.items()]

    graph, field, boundaries = model.graph, model.field, model.boundary_by_axis
    parts = [graph.kind if graph else str(model.lattice), model.couplings.kind]
    parts += (
        ["/".join(boundaries if len(set(boundaries)) > 1 else boundaries[:1])] if set(boundaries) - {"periodic"} else []
    )
    parts += by_letter("aspect", AXES, model.aspect_by_axis) if set(model.aspect_by_axis) - {1} else []
    parts += by_letter("p", model.directions, model.p_by_direction) if model.couplings.kind == "bimodal" else []
    parts += (
        by_letter("J", model.directions, model.strength_by_direction) if set(model.strength_by_direction) != {1} else []
    )
    numbers = {"degree": graph.degree, "σ": graph.sigma} if graph else {}
    numbers |= {
        "mean J": model.couplings.mean,
        "absent sites": model.dilution.sites,
        "absent bonds": model.dilution.bonds,
    }
    numbers |= {f"{field.kind} h": field.strength, "h": field.mean} if isinstance(field, RandomField) else {"h": field}
    numbers |= {"K": model.plaquette, "J2": model.further[0], "J3": model.further[1]}
    return ", ".join(parts + [f"{symbol} = {value:g}" for symbol, value in numbers.items() if value])
