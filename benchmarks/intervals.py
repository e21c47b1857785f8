"""How often the printed 95% interval of a small survey holds the error on fresh points. The surveys are simulated."""

from argparse import ArgumentParser

import numpy as np
from common import header, row

from csiloc import Localizer, Survey

POINTS, PACKETS, FRESH_POINTS = 36, 10, 1000
FREQUENCY = 2.437e9 + 312.5e3 * np.arange(-28, 29, 4)


def surveys(seed: int, on_grid: bool) -> tuple[Survey, Survey]:
    """36 points and fresh ones, in a room of 3 to 8 m with two links of two antennas, and four reflecting walls."""
    rng = np.random.default_rng(seed)
    side = rng.uniform(3, 8, 2)
    antennas = (rng.uniform(-0.1, 1.1, (2, 1, 2)) * side + [[0, 0], [0.06, 0]])[:, :, None]
    cells = np.stack(np.meshgrid(*[np.arange(-2, 3)] * 2), -1).reshape(-1, 2)
    room, inside = 1.4 * side, antennas + 0.2 * side
    images = cells * room + np.where(cells % 2, room - inside, inside) - 0.2 * side
    strength = rng.uniform(0.4, 0.7) ** np.abs(cells).sum(1)

    def measured(position: np.ndarray) -> Survey:
        length = np.hypot(np.linalg.norm(position[:, None, None, None] - images, axis=-1), 1)[..., None]
        csi = (strength[:, None] / length * np.exp(-2j * np.pi * FREQUENCY * length / 3e8)).sum(3)
        csi += 0.02 * rng.normal(size=(*csi.shape, 2)) @ [1, 1j]
        return Survey(csi * np.exp(2j * np.pi * rng.random((len(csi), 2, 1, 1))), position, FREQUENCY)

    grid = (np.column_stack(np.divmod(np.arange(POINTS), 6)) + 0.5) / 6
    points = (grid if on_grid else rng.random((POINTS, 2))) * side
    return measured(points.repeat(PACKETS, 0)), measured(rng.random((FRESH_POINTS, 2)) * side)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--surveys", type=int, default=100, help="half on a grid, and half scattered")
    parser.add_argument("--recipe", default="auto")
    arguments, figures = parser.parse_args(), []
    for seed in range(arguments.surveys):
        survey, fresh = surveys(seed, on_grid=seed % 2 == 0)
        model = Localizer(arguments.recipe, split="auto").fit(survey)
        printed, met = model.training_.test.metrics, model.evaluate(fresh).metrics
        low, high = printed["intervals_95"]["mean_error_m"]
        error = met["mean_error_m"]
        figures.append(
            (low <= error <= high, printed["mean_error_m"] / error, (high - low) / 2 / error, met["radius_coverage"])
        )
    held, ratio, width, coverage = np.array(figures).T
    header("Surveys (simulated)", "Interval holds the error", "Printed over true error", "Half-width", "In the radius")
    row(len(held), int(held.sum()), f"{ratio.mean():.2f}", f"{width.mean():.0%} of the error", f"{coverage.mean():.1%}")


if __name__ == "__main__":
    main()
