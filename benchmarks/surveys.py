"""Builds the measured benchmark surveys from their publishers' git repositories, for CSILOC_BENCH_DATA."""

import sys
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from common import bench_data
from survey_builders import wsr
from survey_builders.ble import BLE
from survey_builders.corridors import CORRIDORS
from survey_builders.wifine import WIFINE

from csiloc import Survey
from csiloc.errors import CsilocError
from csiloc.io import write
from csiloc.io.public.fingerprints import UJIINDOORLOC, fingerprint_set
from csiloc.io.public.polyu import POLYU_CSI
from csiloc.io.public.repository import RepositorySurvey


class Benchmark(NamedTuple):
    """Each part that `cut` makes of the source's parts is written to `{prefix}{part}.npz`."""

    source: RepositorySurvey
    prefix: str
    cut: Callable[[Mapping[str, Survey]], Mapping[str, Survey]] = dict


FINGERPRINT_SETS = {
    "dsi2": (
        "Moreira, Silva and Torres-Sospedra, DOI 10.5281/zenodo.3778646",
        "sha256:f41ab89ad81c1db706c4e3c576883874baa8c12dc087be44942ffe3297396e3b",
    ),
    "lib1": (
        "Mendoza-Silva et al., DOI 10.5281/zenodo.1066040",
        "sha256:a168903b226814fc5151a2c31ce84e93e3948ea1f33a27c70b250978adf658af",
    ),
    "tut3": (
        "Lohan et al., Data 2(4), 2017, zenodo.org/record/889797",
        "sha256:44bdb71b827f8dfef0c765a844b5e12e964e6dae31fcc3358ad42db0f943edb0",
    ),
    "tut5": (
        "Richter, Lohan and Talvitie, zenodo.org/record/1161525",
        "sha256:a1a818dd208e54f87617da12e274f8b3e7e8a59f52473240c35f6cfaba94b906",
    ),
    "tut6": (
        "Lohan, DOI 10.5281/zenodo.3819917",
        "sha256:f71cbc27b2b3332575f12173adef7fea8d7932d1ecce3d8f7aedab4fd7e371f4",
    ),
}
BENCHMARKS = {
    **{
        name: Benchmark(fingerprint_set(name.upper(), "Wi-Fi signal strengths", *about), f"scans/{name}_")
        for name, about in FINGERPRINT_SETS.items()
    },
    "uji1": Benchmark(UJIINDOORLOC, "scans/uji1_"),
    "wifine": Benchmark(WIFINE, "scans/wifine_"),
    "ble": Benchmark(BLE, "scans/ble_"),
    "days": Benchmark(POLYU_CSI, "everyday/days_"),
    "corridors": Benchmark(CORRIDORS, "everyday/corridors_"),
    "wsr": Benchmark(wsr.WSR, "wsr/"),
    "spots": Benchmark(wsr.WSR, "everyday/spots_", wsr.spots),
    "onelink": Benchmark(wsr.WSR, "everyday/onelink_", wsr.onelink),
}


def is_present(file: str) -> bool:
    """Whether CSILOC_BENCH_DATA holds this file of a survey. If not, says that the survey is skipped, and why."""
    if (path := bench_data() / file).exists():
        return True
    name = next((name for name, benchmark in BENCHMARKS.items() if file.startswith(benchmark.prefix)), None)
    advice = f"`python benchmarks/surveys.py {bench_data()} {name}` builds it" if name else "It cannot be rebuilt"
    print(f"Skipped: there is no {path}. {advice}.", file=sys.stderr)
    return False


def copy_of(source: RepositorySurvey, copies: str) -> str:
    *_, owner, name = source.url.split("/")
    return (copies if "{name}" in copies else f"{copies.rstrip('/')}/{{name}}").format(owner=owner, name=name)


@lru_cache(1)  # Surveys with one source follow each other.
def parts_of(source: RepositorySurvey, copies: str | None) -> Mapping[str, Survey]:
    with TemporaryDirectory(prefix="csiloc-") as scratch:
        source.download(Path(scratch), copies and copy_of(source, copies))
        return source.build(Path(scratch))


def build(name: str, out: Path, copies: str | None) -> None:
    source, prefix, cut = BENCHMARKS[name]
    print(f"{name}: {source.title}\n  By {source.credit}\n  From {source.url} at {source.commit}", flush=True)
    for part, survey in cut(parts_of(source, copies)).items():
        write(survey, out / f"{prefix}{part}.npz")
        print(f"  {prefix}{part}.npz: {len(survey):,} samples", flush=True)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"Some of {', '.join(BENCHMARKS)}; by default all.")
    parser.add_argument(
        "--copies",
        metavar="PREFIX",
        help="A folder or URL that holds a copy of each repository under its name, to use in place of GitHub. "
        "For another layout, write {owner} and {name} in it.",
    )
    arguments, failed = parser.parse_intermixed_args(), []
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        parser.error(f"there is no survey {unknown[0]}; choose from {', '.join(BENCHMARKS)}")
    for name in (name for name in BENCHMARKS if name in (arguments.names or BENCHMARKS)):
        try:
            build(name, arguments.out, arguments.copies)
        except (CsilocError, OSError) as error:
            print(f"  Error: {error}", file=sys.stderr, flush=True)
            failed.append(name)
    if failed:
        sys.exit(f"Not built: {', '.join(failed)}.")
    print(f"To use them, set CSILOC_BENCH_DATA={arguments.out.resolve()}")


if __name__ == "__main__":
    main()
