"""Real `dask scheduler` and `dask worker` processes, of which one lacks something, and a scheduler file."""

import sysconfig
from types import SimpleNamespace

import pytest

from tests.deploy.hosts import Network, add_machine, bind, require_namespaces

pytestmark = pytest.mark.slow

# Without `site`, Python finds the libraries but not the editable texstore.
BARE_DASK = ("env", f"PYTHONPATH={sysconfig.get_path('purelib')}", "python", "-S", "-m", "dask")


@pytest.fixture(scope="module")
def site(_textures, tmp_path_factory):
    """A scheduler, one sound worker and a client, which share the images and a folder for stores."""
    require_namespaces()
    stores, addresses = tmp_path_factory.mktemp("stores"), tmp_path_factory.mktemp("addresses")
    mounts = {"images": bind(_textures), "stores": bind(stores, writable=True)}
    file = addresses / "scheduler.json"
    with Network(tmp_path_factory.mktemp("network")) as network:

        def add(name, lacking=None):
            seen = [word for what, mount in mounts.items() if what != lacking for word in mount]
            return add_machine(network, name, *bind(addresses, writable=True), *seen)

        scheduler, sound = add("scheduler"), add("sound")
        scheduler.start(
            "dask", "scheduler", "--host", scheduler.address, "--scheduler-file", file, "--no-dashboard"
        )
        sound.start("dask", *worker_arguments(sound, file))
        sound.wait_for("Registered to")
        yield SimpleNamespace(add=add, client=add("client"), file=file, images=_textures, stores=stores)


def worker_arguments(host, file):
    return ("worker", "--scheduler-file", file, "--name", host.name, "--host", host.address, "--no-nanny")


def ingest(site, store, scheduler):
    return site.client.run("texstore", "ingest", store, "t", site.images, "--scheduler", scheduler)


@pytest.mark.parametrize(
    ("lacking", "fault"),
    [
        ("texstore", "texstore is not installed"),
        ("images", "cannot see the image {images}/"),
        ("stores", "cannot see the store {store}."),
    ],
)
def test_a_worker_that_lacks_something_is_named_before_the_job_starts(site, lacking, fault):
    host, store = site.add(f"no-{lacking}", lacking), site.stores / f"{lacking}.tex"
    with host.running(
        *(BARE_DASK if lacking == "texstore" else ["dask"]), *worker_arguments(host, site.file)
    ):
        host.wait_for("Registered to")
        refused = ingest(site, store, site.file)
    assert refused.returncode == 1
    assert f"Error: Worker {host.name} at tcp://{host.address}:" in refused.stderr
    assert fault.format(images=site.images, store=store) in refused.stderr
    assert "sound" not in refused.stderr
    assert "Traceback" not in refused.stderr
    assert not (store / "tiles").exists()


def test_a_scheduler_that_lacks_texstore_is_named(site):
    host, worker = site.add("bare"), site.add("its-worker")
    with (
        host.running(*BARE_DASK, "scheduler", "--host", host.address, "--no-dashboard"),
        worker.running("dask", "worker", "tcp://bare:8786", "--host", worker.address, "--no-nanny"),
    ):
        worker.wait_for("Registered to")
        refused = ingest(site, site.stores / "bare.tex", "tcp://bare:8786")
    assert refused.returncode == 1
    assert (
        f"The scheduler at tcp://{host.address}:8786 is not ready: texstore is not installed"
        in refused.stderr
    )


def test_the_sound_worker_alone_does_the_job(site):
    done = ingest(site, site.stores / "sound.tex", site.file)
    assert done.returncode == 0, done.stderr
    assert "36 images" in done.stdout
