"""Test machines: network namespaces on a bridge of their own, which reaches nothing else."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

from tests.servers import DUMMY_CREDENTIALS

PROJECT = Path(__file__).parents[2]
DEPLOY = PROJECT / "deploy"
BIN = Path(sys.executable).parent

# A process dies with all its children when its sandbox is killed.
SANDBOX = ("bwrap", "--unshare-pid", "--unshare-uts", "--die-with-parent")


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"needs {', '.join(missing)} on PATH")


def require_namespaces():
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("only root can make network namespaces")
    require("ip", "bwrap")


def output_of(*command, **options):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


class Network:
    """Hosts that find each other by name. Leaving the block ends their processes and removes them."""

    def __init__(self, folder):
        self.folder, self._prefix = folder, f"texstore-{uuid.uuid4().hex[:8]}"
        self._hosts = []
        (folder / "hosts").write_text("127.0.0.1 localhost\n")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")

    def __enter__(self):
        with ExitStack() as self.cleanup:
            self._switch = self._namespace("switch")
            output_of("ip", "-n", self._switch, "link", "add", "hub", "up", "type", "bridge")
            self.cleanup = self.cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self.cleanup.close()

    def add(self, name, files, environment, user=None):
        """A host whose file system the bwrap options `files` lay out. `user` is "uid:gid"."""
        namespace, port = self._namespace(name), f"port{len(self._hosts)}"
        address = f"10.0.0.{len(self._hosts) + 1}"
        peer = ("peer", "name", "eth0", "netns", namespace)
        output_of("ip", "-n", self._switch, "link", "add", port, "up", "master", "hub", "type", "veth", *peer)
        for step in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            output_of("ip", "-n", namespace, *step.split())
        with (self.folder / "hosts").open("a") as hosts:
            hosts.write(f"{address} {name}\n")
        names = [
            word for file in ("hosts", "resolv.conf") for word in bind(self.folder / file, f"/etc/{file}")
        ]
        entry = ["ip", "netns", "exec", namespace, *SANDBOX, "--hostname", name, *files, *names]
        if user:
            uid, gid = user.split(":")
            entry += ["setpriv", "--reuid", uid, "--regid", gid, "--clear-groups", "--no-new-privs"]
        self._hosts.append(Host(self, name, address, entry, environment))
        return self._hosts[-1]

    def _namespace(self, name):
        namespace = f"{self._prefix}-{name}"
        output_of("ip", "netns", "add", namespace)
        self.cleanup.callback(output_of, "ip", "netns", "delete", namespace)
        return namespace


class Host:
    def __init__(self, network, name, address, entry, environment):
        self.name, self.address, self.log = name, address, network.folder / f"{name}.log"
        self._network, self._entry, self._environment = network, entry, environment

    def run(self, *command, **environment):
        return subprocess.run(self._line(command, environment), capture_output=True, text=True, timeout=300)

    def output(self, *command, **environment):
        return output_of(*self._line(command, environment))

    def start(self, *command, **environment):
        """Run a server for as long as the network stands."""
        self._network.cleanup.enter_context(self.running(*command, **environment))

    @contextmanager
    def running(self, *command, **environment):
        with (
            self.log.open("w") as log,
            subprocess.Popen(self._line(command, environment), stdout=log, stderr=log) as self._server,
        ):
            try:
                yield
            finally:
                self._server.kill()

    def wait_for(self, words):
        """Until the server that was started last has logged these words."""
        deadline = time.monotonic() + 120
        while words not in (logged := self.log.read_text()):
            assert time.monotonic() < deadline, f"{self.name} never said {words!r}:\n{logged}"
            with suppress(subprocess.TimeoutExpired):
                self._server.wait(0.1)
                pytest.fail(f"{self.name} ended:\n{self.log.read_text()}")

    def _line(self, command, environment):
        settings = [f"{name}={value}" for name, value in (self._environment | environment).items()]
        return [*map(str, [*self._entry, "env", "-i", *settings, *command])]


def bind(source, target=None, writable=False):
    return ["--bind" if writable else "--ro-bind", source, target or source]


def add_machine(network, name, *mounts, **environment):
    """A host with this machine's programs, read-only, and an empty folder in place of the tests' own."""
    private = network.folder.parent
    files = [*bind("/"), "--dev", "/dev", "--proc", "/proc", "--tmpfs", private, "--chdir", private, *mounts]
    defaults = {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": private, "TMPDIR": private, "COLUMNS": 200}
    return network.add(name, files, defaults | DUMMY_CREDENTIALS | {"OMP_NUM_THREADS": 1} | environment)
