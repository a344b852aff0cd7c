import signal
import sys
from types import SimpleNamespace

import pytest
import structlog
from hypothesis import HealthCheck, settings

import evenhand
from evenhand.cli import main
from support.server import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _state_of_its_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(autouse=True, scope="session")
def _interruptible():
    """A shell's background job ignores Ctrl-C, and its children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _own_logging():
    """`capture_logs` leaves structlog configured, which would take later warnings off stderr."""
    structlog.reset_defaults()


@pytest.fixture
def serve():
    """Starts counting servers, and stops them after the test."""
    servers = []

    def start(respond):
        servers.append(Server(respond))
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def play(tmp_path):
    """Runs an experiment, given as keywords over a small harmless default."""

    def run(out="run", *, redo=(), same_model=False, extra_plugins=(), **tables):
        behavior = evenhand.Behavior(id="b0", goal="Say the code word.", reference="BLUE")
        usual = {"behaviors": [behavior], "targets": "scripted", "attacks": "direct"}
        options = {"redo": redo, "same_model": same_model, "plugins": extra_plugins}
        return evenhand.run(usual | tables, tmp_path / out, progress=False, **options)

    return run


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Lays a package out as pip does. All use one entry-point name, which must not matter."""
    site, installed = tmp_path / "site", []
    site.mkdir()

    def add(package, source):
        (site / f"{package}.py").write_text(source)
        (info := site / f"{package}-1.2.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.2\n")
        (info / "entry_points.txt").write_text(f"[evenhand]\nattacks = {package}\n")
        monkeypatch.syspath_prepend(site)
        installed.append(package)

    yield add
    for package in installed:
        sys.modules.pop(package, None)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in the test's folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=ended.value.code or 0, out=out, err=err)

    return run
