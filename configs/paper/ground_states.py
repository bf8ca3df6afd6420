"""Runs and draws Figures 7 to 10 and 14 at modest statistics: python configs/paper/ground_states.py 7 8 10 14

Figure 9 is test A of Figure 10, and is drawn with it. Pictures go to runs/paper-ground-states.
"""

import argparse
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
from scipy.optimize import curve_fit
from scipy.stats import linregress

import mpi_pt
from mpi_pt.analysis.report.style import PANEL, Plot, band, legend
from mpi_pt.analysis.tables import with_error
from mpi_pt.config.protocols import protocol_configs
from mpi_pt.studies.compare.figures import comparison_figures

HERE, OUTPUT, SPINS = Path(__file__).parent, Path("runs/paper-ground-states"), 512
RUNS = {7: 10, 8: 28, 10: 20}  # of each sample; the paper has hundreds
SHORTENED = {7: 4, 8: 8, 10: 4}  # its runs are this many times longer
SAMPLES = {3: 16_384, 4: 16_384, 5: 16_384, 6: 8192, 7: 2048, 8: 1024, 10: 128, 12: 32}
LIMITS = {"Pál": -1.7863, "Hartmann": -1.7876}


def compared(number, args):
    """The config with its runs shortened, and the BKL flips of a step of each protocol."""
    config = mpi_pt.load_config(HERE / f"figure{number}.yaml")
    whole = protocol_configs(config, config.compare.protocols)
    overrides = [f"runs={args.runs or RUNS[number]}"]
    for k, each in enumerate(whole.values()):
        steps = each.search.run_steps // (1 if args.whole else SHORTENED[number])
        overrides.append(f"compare.protocols.{k}.search={{run_steps: {steps}}}")
    found = mpi_pt.compare(config, overrides=overrides, output=OUTPUT / f"figure{number}")
    print(found)
    return found, {label: getattr(each.moves[0], "flips", None) for label, each in whole.items()}


def pair(**shared):
    figure = Plot(figsize=(2 * PANEL[0], PANEL[1] + 0.3), layout="constrained")
    return figure, *figure.subplots(1, 2, **shared)


def figure7(args):
    return next(comparison_figures(compared(7, args)[0]))[1]


def figure8(args):
    (found, flips), figure = compared(8, args), Plot(figsize=(PANEL[0] + 0.6, PANEL[1]), layout="constrained")
    panel = figure.subplots()
    for exchange in ("(NN)a", "APE_B"):
        own = {flips[label]: each for label, each in found[8].items() if label.endswith(exchange)}
        curves = np.squeeze([each.curve([each.length]) for each in own.values()])
        panel.errorbar(list(own), *curves.T, marker="o", capsize=2, label=exchange)
    panel.set(xlabel="$n(T)$", ylabel="$[P]$")
    legend(panel)
    return figure


def figure10(args):
    (found, flips), (figure, test_a, all_tests) = compared(10, args), pair(sharey=True)
    for label, each in found[8].items():
        count, curve = len(each.temperatures), each.curve(each.steps)
        look = {"label": label, "color": f"C{'ABC'.index(label[0])}", "linestyle": "--" if "APE" in label else "-"}
        band(all_tests, each.steps * count * (count - 1) * flips[label] / SPINS, *curve, **look)
        if label[0] == "A":
            band(test_a, each.steps / SPINS, *curve, **look)
        print(f"{label}: T up to {each.temperatures[-1]:.3g}")
    test_a.set(xlabel="steps / $N$", ylabel="$[P]$")
    all_tests.set(xlabel="BKL flips / $N$", xscale="log", xlim=(100, None))
    legend(all_tests)
    return figure


def isotropic(size, limit, slope, exponent=3):
    return limit + slope * size**-exponent


def anisotropic(size, limit, slope, amplitude, length):
    """The closed lines along z are all unfrustrated, which lowers the energy of small lattices."""
    return isotropic(size, limit, slope) + amplitude * np.exp(-size / length)


def fit(form, start, sizes, mean, error):
    """From L = 4. A form's parameters beyond those in `start` keep their defaults."""
    sizes, mean, error = (values[sizes >= 4] for values in (sizes.astype(float), mean, error))
    best, covariance = curve_fit(form, sizes, mean, start, error, absolute_sigma=True)
    misfit = np.sum(((form(sizes, *best) - mean) / error) ** 2)
    print(" ", *map(with_error, best, np.sqrt(np.diag(covariance))), f"χ² {misfit:.1f} for {len(sizes) - len(best)}")
    return best


def mean_energy(found):
    """Per spin, with its error. Frustration explains much of the scatter, and the mean plaquette product is 0."""
    size, models = found.problem.graph.ensemble.size, [found.model(sample) for sample in found.samples.tolist()]
    bond = {frozenset(ends): k for k, ends in enumerate(models[0].bonds.tolist())}
    sites, plaquettes = np.arange(size**3).reshape(size, size, size), []
    for a, b in combinations(range(3), 2):
        corners = [np.roll(sites, shift, (a, b)).ravel() for shift in ((0, 0), (0, 1), (1, 1), (1, 0), (0, 0))]
        plaquettes += [[bond[frozenset(ends)] for ends in pairwise(loop)] for loop in np.transpose(corners).tolist()]
    plaquettes = np.array(plaquettes)
    line = linregress([model.couplings[plaquettes].prod(axis=1).mean() for model in models], found.energies / size**3)
    return line.intercept, line.intercept_stderr


def figure14(args):
    figure, whole, close = pair()
    for k, (form, start) in enumerate([(isotropic, (-1.8, 3, 3)), (anisotropic, (-1.8, 3, -1, 1))]):
        model = form.__name__
        overrides = [f"model.size={list(SAMPLES)}", f"samples={SAMPLES}"]
        config = HERE / f"figure14-{model}.yaml"
        found = mpi_pt.ground_state(config, overrides=overrides, output=OUTPUT / "figure14").results
        sizes = np.array([each.problem.graph.ensemble.size for each in found])
        mean, error = np.transpose([mean_energy(each) for each in found])
        print(model, *map(with_error, mean, error), f"flagged {sum(len(each.flagged) for each in found)}")
        if form is isotropic:
            fit(form, start[:2], sizes, mean, error)
        best, smooth = fit(form, start, sizes, mean, error), np.geomspace(5, 200)
        look = {"fmt": "os"[k], "color": f"C{k}", "markersize": 3, "capsize": 2, "label": model}
        whole.errorbar(sizes, mean, error, **look)
        close.errorbar(sizes[sizes >= 5] ** -3.0, mean[sizes >= 5], error[sizes >= 5], **look)
        close.plot(smooth**-3, form(smooth, *best), color=f"C{k}", linewidth=0.8)
    for (name, limit), dashes in zip(LIMITS.items(), ("--", ":"), strict=True):
        for panel in whole, close:
            panel.axhline(limit, color="0.4", linestyle=dashes, linewidth=0.8, label=name)
    whole.set(xlabel="$L$", ylabel="ground-state energy per spin")
    close.set(xlabel="$L^{-3}$")
    legend(whole)
    return figure


if __name__ == "__main__":
    figures = {7: figure7, 8: figure8, 10: figure10, 14: figure14}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", nargs="+", type=int, choices=figures)
    parser.add_argument("--runs", type=int, help="runs of each sample in Figures 7 to 10")
    parser.add_argument("--whole", action="store_true", help="make those runs as long as the paper's")
    args = parser.parse_args()
    for number in args.figures:
        figures[number](args).savefig(OUTPUT / f"figure{number}.png", dpi=130)
