"""The tables of docs/drift.md: python benchmarks/drift.py [SURVEY ...] [--models DIR] [--recipe R] [--effort E]."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import bench_data, header, row
from surveys import is_present

import csiloc
from csiloc import Localizer, Survey
from csiloc.reporting.check import Check

WSR = ("los_a", "nlos_a", "los_b", "all")
SCANS = ("ble", "dsi2", "lib1", "tut3", "tut5", "tut6", "uji1", "wifine")
TRAINING_SETS = {
    **{name: f"wsr/{name}_train" for name in WSR},
    "days": "everyday/days_train",
    **{name: f"scans/{name}_train" for name in SCANS},
}
SPOTS, PACKETS = 10, 20


def fitted(name: str, arguments: argparse.Namespace) -> Localizer:
    folder = arguments.models / f"{name}-{arguments.effort if arguments.recipe == 'auto' else arguments.recipe}"
    if not folder.exists():
        Localizer(arguments.recipe, arguments.effort).fit(read(TRAINING_SETS[name])).save(folder)
    return csiloc.load(folder)


def read(file: str) -> Survey:
    return csiloc.read(bench_data() / f"{file}.npz")


def check(model: Localizer, survey: Survey) -> Check:
    return model.check(replace(survey, position=None, zone=None, environment=None))


def alarm(result: Check) -> str:
    named = ", ".join(f"{change['array']} {change['kind']}" for change in result.changes)
    named = named if len(result.changes) < 4 else f"{len(result.changes)} arrays"
    return f"{named or 'yes' if result.changed else 'no'} ({result.score:.2f})"


def error(model: Localizer, survey: Survey) -> str:
    return f"{100 * model.evaluate(survey).metrics['mean_error_m']:.2f}"


def covered(model: Localizer, survey: Survey) -> str:
    return f"{model.evaluate(survey).metrics['radius_coverage']:.0%}"


def with_array(survey: Survey, array: int, channels: np.ndarray) -> Survey:
    csi = survey.channels().copy()
    csi[:, array] = channels
    return replace(survey, csi=csi)


def unchanged(name: str, model: Localizer) -> None:
    """The whole test set, each drive in it, and runs of packets that span a few centimetres."""
    test = read(f"wsr/{name}_test")
    drives = [check(model, test.select(test.group == each)).changed for each in np.unique(test.group)[:SPOTS]]
    starts = np.linspace(0, len(test) - PACKETS, SPOTS).astype(int)
    spots = [check(model, test.select(slice(start, start + PACKETS))).changed for start in starts]
    row(name, alarm(check(model, test)), f"{sum(drives)} of {len(drives)}", f"{sum(spots)} of {len(spots)}")


def swapped(name: str, model: Localizer) -> None:
    """Each array in turn as another recording has it at the nearest position, then at twice the gain, then silent."""
    from scipy.spatial import KDTree

    test, other = read(f"wsr/{name}_test"), read(f"wsr/{WSR[(WSR.index(name) + 2) % 3]}_test")
    nearest, own = KDTree(other.labels()).query(test.labels())[1], test.channels()
    for array in range(test.shape[1]):
        moved = with_array(test, array, other.channels()[nearest, array])
        gain, dead = (check(model, with_array(test, array, factor * own[:, array])) for factor in (2, 0))
        errors = error(model, test), error(model, moved), error(model.without(array), moved)
        row(name, array, alarm(check(model, moved)), *errors, alarm(gain), alarm(dead))


def days(model: Localizer) -> None:
    """The radius is calibrated again on one burst at each place, from the day before in the table."""
    header("Day", "Alarm", "Mean error (cm)", "Radius holds", "Calibrated again")
    again = None
    for season in ("january", "spring"):
        test = read(f"everyday/days_{season}")
        for day in np.unique(test.group):
            data = test.select(test.group == day)
            row(
                day,
                alarm(check(model, data)),
                error(model, data),
                covered(model, data),
                (again and covered(again, data)) or "",
            )
            again = model.recalibrated(
                data.select(np.isin(data.burst, data.burst[np.unique(data.zone, return_index=True)[1]]))
            )
        row(f"All of {season}", alarm(check(model, test)), error(model, test), covered(model, test), "")


def scans(name: str, model: Localizer) -> None:
    """The access point that is most often the strongest is changed. Those that were named before are not counted."""
    test = read(f"scans/{name}_test")
    levels, before = test.levels(), check(model, test)
    strongest = int(np.bincount(np.nan_to_num(levels, nan=-200).argmax(1)).argmax())
    own, found = levels[:, strongest], []
    for changed in (own * np.nan, own + 12, np.random.default_rng(0).permutation(own)):
        moved = replace(test, rssi=np.where(np.arange(test.shape[1]) == strongest, changed[:, None], levels))
        named = set(check(model, moved).changed_arrays) - set(before.changed_arrays)
        found.append(
            ("yes" if strongest in named else "no") + (f", and {n} more" if (n := len(named - {strongest})) else "")
        )
    errors = error(model, test), error(model, moved), error(model.without(strongest), moved)
    row(name, f"{len(before.changes)} of {test.shape[1]}", *found, *errors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", nargs="*", metavar="SURVEY", help=f"Of {', '.join(TRAINING_SETS)}.")
    parser.add_argument(
        "--models", type=Path, default=Path("build/drift"), help="Models are fitted once, and kept here."
    )
    parser.add_argument("--recipe", default="auto")
    parser.add_argument("--effort", default="medium")
    arguments = parser.parse_args()
    wanted = arguments.surveys or TRAINING_SETS
    chosen = [name for name, file in TRAINING_SETS.items() if name in wanted and is_present(f"{file}.npz")]
    if models := {name: fitted(name, arguments) for name in WSR if name in chosen}:
        header("Test set", "Alarm", "Alarms on one drive", f"Alarms on {PACKETS} packets")
        for name, model in models.items():
            unchanged(name, model)
    if models.keys() - {"all"}:
        header("Survey", "Array", "Swapped", "Error before (cm)", "With it", "Without it", "At +6 dB", "Silent")
        for name in (name for name in models if name != "all"):
            swapped(name, models[name])
    if "days" in chosen:
        days(fitted("days", arguments))
    if names := [name for name in SCANS if name in chosen]:
        header(
            "Survey", "Named as it is", "Silent", "At +12 dB", "Shuffled", "Error before (cm)", "Shuffled", "Without it"
        )
        for name in names:
            scans(name, fitted(name, arguments))


if __name__ == "__main__":
    main()
