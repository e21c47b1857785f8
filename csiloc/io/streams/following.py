"""Following sources: `-`, a file, `serial:PORT[:BAUD]` or `udp:[HOST:]PORT`, each with `NAME=` before it or not."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from threading import Event

import numpy as np

from csiloc.errors import CsilocError, listing
from csiloc.io import read
from csiloc.io.files.source import natural_key
from csiloc.io.formats.catalogue import load
from csiloc.io.options import ReadOptions
from csiloc.io.streams.decoding import FORMATS, Decoder, StreamSettings
from csiloc.io.streams.inbox import Inbox
from csiloc.io.streams.joining import Joiner
from csiloc.io.streams.replay import paced, pieces, timed
from csiloc.io.streams.sources import POLL_SECONDS, StreamSource
from csiloc.survey import Survey


def follow(
    sources: Sequence[str],
    options: ReadOptions | None = None,
    *,
    array_names: Sequence[str] | None = None,
    shape: Sequence[int] | None = None,
    wait: bool = False,
    replay: bool = False,
    report: Callable[[str], None] = lambda message: None,
    stop: Event | None = None,
) -> Generator[Survey, None, None]:
    """Small surveys of whatever has arrived since the last one, with `time`, and a `group` for each known device.

    array_names: the model's. Named sources become these arrays, and scans get these access points.
    shape: the model's (arrays, antennas, subcarriers). Packets that do not fit it are left out.
    wait: a file is followed as it grows, and never ends.
    replay: files play at the speed at which they were recorded.
    report: gets a line on what was left out or skipped, and on a port that comes and goes.
    stop: ends it from another thread.

    The sources are opened when the first survey is asked for, and closed with the generator.
    """
    given = [StreamSource.parse(source) for source in ([sources] if isinstance(sources, str) else sources)]
    if not given:
        raise CsilocError("There is no source to follow.")
    names = None if array_names is None else [str(name) for name in array_names]
    settings = StreamSettings(options or ReadOptions(), names, None if shape is None else tuple(shape), wait, report)
    stop = stop or Event()
    is_recording = len(given) == 1 and not wait and not given[0].is_live and not _can_stream(given[0], settings.options)
    with closing(_recording(given[0], settings) if is_recording else _streams(given, settings, stop)) as surveys:
        small: Iterator[Survey] = (piece for survey in surveys for piece in pieces(survey))
        if replay and not any(source.is_real_time for source in given):
            small = paced(small, stop)
        for survey in small:
            if stop.is_set():
                return
            yield survey


def _can_stream(source: StreamSource, options: ReadOptions) -> bool:
    names = [name for name in FORMATS if options.format in (None, name)]
    return source.path.is_file() and any(load(name).claims(source.path) for name in names)


def _recording(source: StreamSource, settings: StreamSettings) -> Generator[Survey, None, None]:
    survey = timed(read(source.path, settings.options))
    yield replace(survey, array_names=np.array([source.name])) if source.name and survey.shape[1] == 1 else survey


def _streams(sources: list[StreamSource], settings: StreamSettings, stop: Event) -> Generator[Survey, None, None]:
    if settings.options.format not in (None, *FORMATS):
        raise CsilocError(f"The format '{settings.options.format}' cannot be followed; {listing(FORMATS)} can.")
    names = [source.name or f"source {number}" for number, source in enumerate(sources, 1)]
    for values in (names, [source.address for source in sources]):
        if twice := [value for value in values if values.count(value) > 1]:
            raise CsilocError(f"{twice[0]} is given twice among the sources.")
    news = Event()
    with ExitStack() as stack:
        decoders = {
            name: stack.enter_context(
                closing(Decoder(source, Inbox(source, source.open(settings.wait), news), settings))
            )
            for name, source in zip(names, sources, strict=True)
        }
        joiner: Joiner | None = None
        while not stop.is_set() and not all(decoder.has_ended for decoder in decoders.values()):
            news.clear()
            is_idle = True
            for name, decoder in decoders.items():
                if decoder.has_ended or (joiner and not joiner.wants(name)) or not (survey := decoder.poll()):
                    continue
                is_idle = False
                if decoder.has_scans:
                    yield survey
                elif joiner or len(arrays := _array_names(sources, names, settings)) > 1:
                    joiner = joiner or Joiner(decoders, arrays, settings)
                    joiner.add(name, survey)
                else:
                    yield replace(survey, array_names=np.array(arrays)) if decoder.source.name else survey
            if joiner and (survey := joiner.take()):
                yield survey
            elif is_idle:
                news.wait(POLL_SECONDS)


def _array_names(sources: list[StreamSource], names: list[str], settings: StreamSettings) -> list[str]:
    """The arrays that sources of channels make up. If the model's have no names, unnamed ones count in order."""
    wanted, are_named = settings.array_names, all(source.name for source in sources)
    if wanted is None or (len(wanted) == len(sources) == 1 and not are_named):
        return sorted(names, key=natural_key) if are_named else names
    if not are_named:
        raise CsilocError(f"Say which array each source is, as NAME=SOURCE. The model's are {listing(wanted)}.")
    if unknown := [name for name in names if name not in wanted]:
        raise CsilocError(f"The model has no array {listing(unknown)}. Its arrays are {listing(wanted)}.")
    return list(wanted)
