import signal
from argparse import ArgumentParser, Namespace
from contextlib import ExitStack, suppress
from time import sleep

from csiloc.errors import CsilocError
from csiloc.registry.project import Project


def configure(parser: ArgumentParser) -> None:
    for name, port in (("mlflow", 5000), ("prefect", 4200)):
        parser.add_argument(
            f"--{name}-port",
            type=int,
            metavar="PORT",
            help=f"The port, or 0 for a free one. Default: as last time, or {port}.",
        )


def run(arguments: Namespace) -> None:
    from csiloc_flows.orchestration.session import is_held

    project = Project.find()
    if is_held(project, "ui"):
        raise CsilocError(f"`csiloc ui` is running in {project.root} already.")
    for ending in (signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), project.lock("ui"), ExitStack() as stack:
        _serve(project, arguments, stack)


def _serve(project: Project, arguments: Namespace, stack: ExitStack) -> None:
    from csiloc_flows.orchestration.session import open_session
    from csiloc_flows.params import Compute
    from csiloc_flows.services import addresses, servers

    session = stack.enter_context(open_session(project, Compute()))
    own = {"mlflow": addresses.own_mlflow(), "prefect": addresses.own_prefect()}
    ports = vars(addresses.Ports.of(project)).copy()
    ports |= {name: port for name in own if (port := getattr(arguments, f"{name}_port")) is not None}
    listeners = {name: stack.enter_context(servers.listen(ports[name])) for name in own if not own[name]}
    ports |= {name: listener.getsockname()[1] for name, listener in listeners.items()}
    addresses.Ports(**ports).remember(project)
    servers.configure_prefect(project, None if own["prefect"] else ports["prefect"])
    children = [stack.enter_context(servers.child(name, project, listener)) for name, listener in listeners.items()]

    from csiloc.registry import store
    from csiloc_flows.orchestration import recovery
    from csiloc_flows.orchestration.launch import prefect_explained

    with store.explained(), prefect_explained():
        recovery.close_mlflow_runs(session)
        for child in children:
            child.wait_until_ready()
        recovery.close_prefect_runs(session)
    if not own["prefect"]:
        # While this is held, flows use this server instead of starting one.
        stack.enter_context(project.lock("prefect-ui"))
    if project.has_pipeline:
        children.append(stack.enter_context(servers.child("schedule", project, servers.listen())))
        children[-1].wait_until_ready()
    for title, name in (("MLflow: ", "mlflow"), ("Prefect:", "prefect")):
        print(title, own[name] or addresses.address(ports[name]))
    deployments = "Serving the deployments retrain/pipeline and check/pipeline."
    serving = deployments if project.has_pipeline else "No pipeline here to retrain."
    print(f"{serving} Ctrl-C stops.", flush=True)
    while not (stopped := [child for child in children if child.process.poll() is not None]):
        sleep(0.5)
    raise stopped[0].failure()
