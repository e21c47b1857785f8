"""The tracker against plain filters and against single packets, on the measured walks in CSILOC_BENCH_DATA.

The plain filters share no code with csiloc. They are tuned on the test set, which favours them.
"""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scan_peers
from common import add_models_option, bench_data, fitted, header, row
from surveys import is_present

import csiloc
from csiloc import Survey

RECORDINGS = ("los_a", "nlos_a", "los_b")
SURVEYS = {
    **{f"onelink_{name}": f"everyday/onelink_{name}" for name in RECORDINGS},
    **{name: f"scans/{name}" for name in ("ble", "wifine")},
    **{f"wsr_{name}": f"wsr/{name}" for name in RECORDINGS},
    **{f"spots_{name}": f"everyday/spots_{name}" for name in RECORDINGS},
}
AGILITIES = 10.0 ** np.arange(-5, 4.1, 0.25)
"""The Kalman filter's acceleration noise over its measurement noise, per cubic second."""
WINDOWS = (3, 5, 9, 15, 25, 41, 65, 101, 161)
HURRY = 3


def kalman(points: np.ndarray, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(agilities, samples, axes) from a constant-velocity filter, and from its Rauch-Tung-Striebel smoother."""
    mean = np.tile([points[0], 0 * points[0]], (len(AGILITIES), 1, 1))
    covariance = np.tile(np.eye(2), (len(AGILITIES), 1, 1))
    filtered, steps = [mean], []
    for point, dt in zip(points[1:], np.diff(time), strict=True):
        move, noise = np.array([[1, dt], [0, 1]]), np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        predicted, spread = move @ mean, move @ covariance @ move.T + AGILITIES[:, None, None] * noise
        steps.append((covariance @ move.T @ np.linalg.inv(spread), predicted))
        gain = spread[..., :1] / (spread[:, :1, :1] + 1)
        mean, covariance = predicted + gain * (point - predicted[:, :1]), spread - gain * spread[:, :1]
        filtered.append(mean)
    smoothed = [mean]
    for before, (gain, predicted) in zip(filtered[-2::-1], steps[::-1], strict=True):
        smoothed.append(before + gain @ (smoothed[-1] - predicted))
    return np.stack(filtered, 1)[:, :, 0], np.stack(smoothed[::-1], 1)[:, :, 0]


def running_medians(points: np.ndarray) -> Iterator[np.ndarray]:
    """(windows, samples, axes), over the past, and then centred."""
    for ahead in (0, 0.5):
        padded = [
            np.pad(points, ((w - 1 - int(ahead * w), int(ahead * w)), (0, 0)), constant_values=np.nan) for w in WINDOWS
        ]
        views = (np.lib.stride_tricks.sliding_window_view(p, w, axis=0) for p, w in zip(padded, WINDOWS, strict=True))
        yield np.array([np.nanmedian(view, -1) for view in views])


def plain_errors(points: np.ndarray, test: Survey) -> np.ndarray:
    """The least mean error of any plain filter: live, and smoothed."""
    total = 0
    for group in np.unique(test.group):
        rows = test.group == group
        tracks = np.concatenate([kalman(points[rows], test.time[rows]), list(running_medians(points[rows]))], 1)
        total += np.linalg.norm(tracks - test.position[rows], axis=-1).sum(-1)
    return np.min(total, 1) / len(test)


def best_peer(train: Survey, test: Survey) -> np.ndarray:
    found = scan_peers.estimates(train.rssi, train.position, test.rssi).values()
    return min(found, key=lambda estimate: np.linalg.norm(estimate - test.position, axis=1).mean())


def hurried(test: Survey) -> Survey:
    """Every third sample, at the rate of all of them."""
    return replace(fewer := test.select(slice(None, None, HURRY)), time=fewer.time / HURRY)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", metavar="SURVEY", help=f"Some of {', '.join(SURVEYS)}; by default all.")
    add_models_option(parser)
    parser.add_argument("--no-peers", action="store_true", help="Filter csiloc's own scans, not the best peer's.")
    arguments = parser.parse_args()
    header(
        "Survey",
        "Single packets",
        "Plain, live",
        "Live",
        "Plain, smoothed",
        "Smoothed",
        "Live, 3x as fast",
        "In the radius",
    )
    coverages = []
    for name in arguments.surveys or SURVEYS:
        if not is_present(f"{SURVEYS[name]}_train.npz"):
            continue
        train, test = (csiloc.read(bench_data() / f"{SURVEYS[name]}_{side}.npz") for side in ("train", "test"))
        model = fitted(train, arguments.models, name)
        single, live, smoothed = (model.evaluate(test, tracking=way) for way in (None, "live", "smooth"))
        scans = test.csi is None
        plain = plain_errors(best_peer(train, test) if scans and not arguments.no_peers else single.estimate, test)
        fast = model.evaluate(hurried(test), tracking="live")
        errors = single.errors, plain[0], live.errors, plain[1], smoothed.errors, fast.errors
        coverages.append([each.metrics["radius_coverage"] for each in (live, smoothed)])
        lengths = [f"{np.mean(each):.2f} m" if scans else f"{100 * np.mean(each):.2f} cm" for each in errors]
        row(f"`{name}`", *lengths, "{:.0%} / {:.0%}".format(*coverages[-1]))
    print("\nIn the radius on average: {:.1%} live, {:.1%} smoothed.".format(*np.mean(coverages, 0)))


if __name__ == "__main__":
    main()
