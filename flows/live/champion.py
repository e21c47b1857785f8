"""Following a registry alias, such as models:/NAME@champion, from one version to the next."""

from collections.abc import Callable
from threading import Event

from csiloc.inference.model import Model
from csiloc.localizer import load
from csiloc.registry import store, versions
from csiloc.registry.project import Project

POLL_SECONDS = 2.0


class Champion:
    """`uri` names the version that `model` is."""

    def __init__(self, address: str) -> None:
        project = Project.find()
        project.offer_modules()
        with store.explained():
            self._address, self._client = address, store.connect(project, create=False)
        self.uri = self._resolve()
        self.model = load(self.uri).model

    def _resolve(self) -> str:
        with store.explained():
            return versions.uri(versions.resolve(self._client, self._address))

    def watch(self, switch_to: Callable[[Model, str], None], report: Callable[[str], None], stop: Event) -> None:
        complaint = ""
        while not stop.wait(POLL_SECONDS):
            try:
                if (uri := self._resolve()) != self.uri:
                    switch_to(model := load(uri).model, uri)
                    self.model, self.uri = model, uri
                    report(f"Now serving {uri}.")
                complaint = ""
            # Whatever is wrong with the registry, the model in hand still answers.
            except Exception as error:
                if not complaint:
                    report(complaint := f"Still serving {self.uri}: {error}")
