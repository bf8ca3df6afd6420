"""Turns readings into sums by sample, temperature and time bin. Only a team's leader keeps them."""

import numpy as np

from mpi_pt.engine.histograms import REWEIGHTED, EnergyHistograms, energy_bin, new_histograms
from mpi_pt.exchange.traffic import COLDEST, HOTTEST, PASSAGES, Traffic
from mpi_pt.kernels.compiler import kernel
from mpi_pt.kernels.structs import Struct, aligned
from mpi_pt.replicas.graph import Graph
from mpi_pt.replicas.ladders import Ladders
from mpi_pt.replicas.readings import LINK_SUM, OVERLAP_SUM, OVERLAP_WAVE, SPIN_SUM, SPIN_WAVE
from mpi_pt.storage.plan import Plan
from mpi_pt.storage.records import WARMUP_BINS

BY_RUN = ("energy", "energy2", "m", "abs_m", "m2", "m4", "m2_k")
BY_PAIR = ("swaps_tried", "swaps_accepted", "from_coldest", "from_hottest", "q", "q2", "q4", "q2_k", "link_overlap")
WARMUP = ("warmup_energy", "warmup_m2", "warmup_q2", "warmup_link_overlap")
_OVERLAPS = ("q", "q2", "q4", "q2_k", "link_overlap", "warmup_q2", "warmup_link_overlap", "q_histogram")
MEASURING = -1


class Tallies(Struct):
    ladders: Ladders
    traffic: Traffic
    readings: np.ndarray
    spins: int
    links: int
    axes: int
    target: np.ndarray  # (1,) MEASURING, or a warm-up bin
    cursor: np.ndarray  # (2,) the present time bin, and the measurements that fill one
    counts: np.ndarray  # (bin,)
    by_run: np.ndarray  # (bin, temperature, unit, run, BY_RUN)
    by_pair: np.ndarray  # (bin, temperature, unit, BY_PAIR)
    passages: np.ndarray  # (bin, unit, PASSAGES)
    warmup_passages: np.ndarray  # (unit,)
    warmup_counts: np.ndarray
    warmup: np.ndarray  # (warm-up bin, temperature, unit, WARMUP)
    energies: EnergyHistograms
    overlaps: np.ndarray  # (time bin, temperature, unit, bin)

    def views(self) -> dict[str, np.ndarray]:
        """The sums that belong to a unit, with the unit first and the other axes as in storage.records."""
        views = {name: self.by_run[..., k].transpose(2, 3, 1, 0) for k, name in enumerate(BY_RUN)}
        views |= {name: self.by_pair[..., k].T for k, name in enumerate(BY_PAIR)}
        views |= {name: self.passages[..., k].T for k, name in enumerate(PASSAGES)}
        views |= {name: self.warmup[..., k].T for k, name in enumerate(WARMUP)}
        views |= {name: sums.swapaxes(0, 1) for name, sums in zip(REWEIGHTED, self.energies.moments, strict=False)}
        views["warmup_passages"] = self.warmup_passages
        views |= {"energy_origin": self.energies.origin.T, "energy_width": self.energies.width.T}
        views |= {"energy_histogram": self.energies.counts.swapaxes(0, 2), "q_histogram": self.overlaps.swapaxes(0, 2)}
        absent = (*(_OVERLAPS if self.ladders.copies == 1 else ()), *(() if self.axes else ("m2_k", "q2_k")))
        return {name: view for name, view in views.items() if name not in absent}

    def return_to_warmup(self) -> None:
        by_run, by_pair = self.by_run.sum(axis=0).mean(axis=2), self.by_pair.sum(axis=0)
        measured = [by_run[..., BY_RUN.index(name)] for name in ("energy", "m2")]
        measured += [by_pair[..., BY_PAIR.index(name)] for name in ("q2", "link_overlap")]
        self.warmup[:] = [*self.warmup[1:].copy(), np.stack(measured, axis=-1)]
        self.warmup_counts[:] = [*self.warmup_counts[1:], self.counts.sum()]
        self.warmup_passages[:] = self.passages[..., ::2].sum(axis=(0, 2))
        energies = self.energies
        for sums in (self.counts, self.by_run, self.by_pair, self.passages, self.overlaps, energies.counts):
            sums[:] = 0
        energies.moments[:], self.cursor[:] = 0, (0, 1)


def new_tallies(plan: Plan, graph: Graph, ladders: Ladders, traffic: Traffic, readings: np.ndarray) -> Tallies:
    bins, cells = plan.time_bins, (len(plan.temperatures), ladders.units)
    energy_shape = (plan.histogram_time_bins, *cells, plan.histogram_bins)
    return Tallies(
        ladders=ladders,
        traffic=traffic,
        readings=readings,
        spins=plan.spins,
        links=plan.links,
        axes=plan.dimension,
        target=np.zeros(1, np.int64),
        cursor=np.array([0, 1]),
        counts=np.zeros(bins, np.int64),
        by_run=aligned((bins, *cells, ladders.copies, len(BY_RUN)), np.float64),
        by_pair=aligned((bins, *cells, len(BY_PAIR)), np.float64),
        passages=np.zeros((bins, ladders.units, len(PASSAGES))),
        warmup_passages=np.zeros(ladders.units),
        warmup_counts=np.zeros(WARMUP_BINS, np.int64),
        warmup=np.zeros((WARMUP_BINS, *cells, len(WARMUP))),
        energies=new_histograms(energy_shape, plan.reweighting, _level_spacing(graph)),
        overlaps=np.zeros((*energy_shape[:3], min(plan.histogram_bins, plan.spins + 1)), np.uint32),
    )


def _level_spacing(graph: Graph) -> float:
    """Of the energy, where it has levels, so that no bin of a histogram is empty by construction."""
    if strength := graph.ensemble.common_strength:
        return strength * (2 if (graph.degrees % 2).any() else 4)
    return graph.ensemble.scale / 1024


def tally(tallies: Tallies, _: int) -> int:
    if tallies.target[0] == MEASURING:
        period = _next_bin(tallies)
        _add_runs(tallies, period)
        _add_traffic(tallies, period)
        if tallies.ladders.copies == 2:
            _add_overlaps(tallies, period)
    else:
        _add_warmup(tallies, tallies.target[0])
    return 0


@kernel
def _merge_neighbours(sums: np.ndarray) -> None:
    size = sums.size // len(sums)
    for period in range(len(sums) // 2):
        for k in range(size):
            sums.flat[period * size + k] = sums.flat[2 * period * size + k] + sums.flat[(2 * period + 1) * size + k]
    for k in range(len(sums) // 2 * size, sums.size if len(sums) > 1 else 0):
        sums.flat[k] = 0


@kernel
def _next_bin(tallies: Tallies) -> int:
    """When the bins are full, they merge in pairs. So a run that is extended has the bins of one that never stopped."""
    cursor = tallies.cursor
    if tallies.counts[cursor[0]] == cursor[1]:
        cursor[0] += 1
    if cursor[0] == len(tallies.counts):
        _merge_neighbours(tallies.counts)
        _merge_neighbours(tallies.by_run)
        _merge_neighbours(tallies.by_pair)
        _merge_neighbours(tallies.passages)
        _merge_neighbours(tallies.energies.counts)
        _merge_neighbours(tallies.overlaps)
        cursor[0], cursor[1] = cursor[0] // 2, cursor[1] * 2
    tallies.counts[cursor[0]] += 1
    return cursor[0]


@kernel
def _add(sums: np.ndarray, first: int, values: tuple[float, ...]) -> None:
    for k in range(len(values)):
        sums.flat[first + k] += values[k]


@kernel
def _add_runs(tallies: Tallies, period: int) -> None:
    ladders, histograms, per_spin = tallies.ladders, tallies.energies, 1 / tallies.spins
    sums, wave_scale = tallies.by_run[period], per_spin * per_spin / max(1, tallies.axes)
    counts = histograms.counts[min(period, len(histograms.counts) - 1)]
    spin_sums, waves = tallies.readings[SPIN_SUM], tallies.readings[SPIN_WAVE]
    cell = 0
    for t in range(len(ladders.beta)):
        for unit in range(ladders.units):
            for run in range(ladders.copies):
                ladder = np.uint64(run * ladders.lanes + unit)
                slot = np.uint32(ladders.holder[t, ladder])
                energy = ladders.energy[slot, ladder]
                e, m = energy * per_spin, spin_sums[slot, ladder] * per_spin
                m2 = m * m
                _add(sums, cell, (e, e * e, m, abs(m), m2, m2 * m2, waves[slot, ladder] * wave_scale))
                cell += sums.shape[3]
                k = np.uint64(energy_bin(histograms, t, unit, energy))
                counts[t, unit, k] += 1
                for moment in range(len(histograms.moments)):
                    histograms.moments[moment, t, unit, k] += (e, abs(m), m2, m2 * m2)[moment]


@kernel
def _add_overlaps(tallies: Tallies, period: int) -> None:
    readings, per_spin, per_link = tallies.readings, 1 / tallies.spins, 1 / max(1, tallies.links)
    sums, counts = tallies.by_pair[period], tallies.overlaps[min(period, len(tallies.overlaps) - 1)]
    wave_scale = per_spin * per_spin / max(1, tallies.axes)
    for t in range(len(sums)):
        for unit in range(tallies.ladders.units):
            q, wave = readings[OVERLAP_SUM, t, unit] * per_spin, readings[OVERLAP_WAVE, t, unit] * wave_scale
            q2 = q * q
            _add(sums[t, unit], 4, (q, q2, q2 * q2, wave, readings[LINK_SUM, t, unit] * per_link))
            agreeing = (tallies.spins + readings[OVERLAP_SUM, t, unit]) / 2
            counts[t, unit, np.uint32(agreeing * counts.shape[2] / (tallies.spins + 1))] += 1


@kernel
def _add_traffic(tallies: Tallies, period: int) -> None:
    ladders, traffic, sums = tallies.ladders, tallies.traffic, tallies.by_pair[period]
    for t in range(len(sums)):
        for run in range(ladders.copies):
            for unit in range(ladders.units):
                ladder = np.uint64(run * ladders.lanes + unit)
                end = traffic.last_end[np.uint32(ladders.holder[t, ladder]), ladder]
                flow = (np.float64(end == COLDEST), np.float64(end == HOTTEST))
                _add(sums[t, unit], 0, (traffic.tried[t], traffic.accepted[t, ladder], flow[0], flow[1]))
                traffic.accepted[t, ladder] = 0
        traffic.tried[t] = 0
    for k in range(len(traffic.passages)):
        for run in range(ladders.copies):
            for unit in range(ladders.units):
                tallies.passages[period, unit, k] += traffic.passages[k, run * ladders.lanes + unit]
                traffic.passages[k, run * ladders.lanes + unit] = 0


@kernel
def _add_warmup(tallies: Tallies, period: int) -> None:
    ladders, readings, per_spin = tallies.ladders, tallies.readings, 1 / tallies.spins
    tallies.warmup_counts[period] += 1
    for t in range(len(ladders.beta)):
        for unit in range(ladders.units):
            e = m2 = 0.0
            for run in range(ladders.copies):
                ladder = np.uint64(run * ladders.lanes + unit)
                slot = np.uint32(ladders.holder[t, ladder])
                e += ladders.energy[slot, ladder] * per_spin
                m2 += (readings[SPIN_SUM, slot, ladder] * per_spin) ** 2
            q, link = readings[OVERLAP_SUM, t, unit] * per_spin, readings[LINK_SUM, t, unit] / max(1, tallies.links)
            _add(tallies.warmup[period, t, unit], 0, (e / ladders.copies, m2 / ladders.copies, q * q, link))
