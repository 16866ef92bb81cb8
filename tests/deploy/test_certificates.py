import ssl
import stat
import subprocess
from contextlib import suppress

import dask
import pytest
import yaml
from distributed.security import Security

from tests.deploy.hosts import DEPLOY, output_of

SCRIPT = DEPLOY / "make-certificates.sh"


def security(file):
    with dask.config.set(dask.config.merge(dask.config.config, yaml.safe_load(file.read_text()))):
        return Security()


def shake_hands(dialler, listener):
    """A TLS handshake in memory, between the contexts that Dask makes of two settings files."""
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = security(dialler).get_connection_args("client")["ssl_context"].wrap_bio(back, there)
    server = (
        security(listener).get_listen_args("worker")["ssl_context"].wrap_bio(there, back, server_side=True)
    )
    for end in (client, server) * 2:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return server.getpeercert()["subject"]


def test_a_teammate_added_later_is_trusted_and_nothing_else_changes(certificates):
    before = {file: file.read_bytes() for file in certificates.iterdir()}
    output_of(SCRIPT, certificates, "teammate", "worker")
    assert all(file.read_bytes() == content for file, content in before.items())
    assert shake_hands(certificates / "teammate.yaml", certificates / "worker.yaml") == (
        (("commonName", "teammate"),),
    )


def test_another_cluster_is_not_trusted(certificates, tmp_path):
    output_of(SCRIPT, tmp_path / "other cluster", "client")
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(tmp_path / "other cluster/client.yaml", certificates / "scheduler.yaml")


def test_the_settings_require_encryption_and_only_their_owner_can_read_them(certificates):
    assert security(certificates / "scheduler.yaml").require_encryption
    for path in (certificates, *certificates.iterdir()):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.parametrize("arguments", [[], ["--help"], ["keys", "../name"], ["keys", "a b"], ["keys", ""]])
def test_wrong_usage_writes_nothing(tmp_path, arguments):
    refused = subprocess.run([SCRIPT, *arguments], cwd=tmp_path, capture_output=True, text=True)
    assert (refused.returncode, refused.stderr[:6]) == (2, "Usage:")
    assert not [*tmp_path.iterdir()]
