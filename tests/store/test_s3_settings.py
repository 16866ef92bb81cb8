"""AWS settings mean what they mean to boto3. Clients are only looked at, except for those of loopback."""

import shutil
import ssl
import subprocess

import boto3
import pytest

import texstore as tx
from tests.servers import Proxy, upload
from texstore.buckets.settings import Settings
from texstore.storage.s3 import Bucket

CONFIG = """
[default]
region = eu-west-2
endpoint_url = http://127.0.0.1:1
[profile team]
region = eu-north-1
services = private
aws_access_key_id = team
aws_secret_access_key = dummy
[services private]
s3 =
  endpoint_url = http://127.0.0.1:2
"""


@pytest.fixture
def configured(tmp_path, monkeypatch):
    (tmp_path / "config").write_text(CONFIG)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_REGION")
    monkeypatch.delenv("AWS_ENDPOINT_URL")


def place(client):
    return client.meta.region_name, client.meta.endpoint_url


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variables", "region", "port"),
    [
        ({}, "eu-west-2", 1),
        ({"AWS_SKIP_SIGNATURE": "true"}, "eu-west-2", 1),
        ({"AWS_DEFAULT_REGION": "sa-east-1"}, "sa-east-1", 1),
        ({"AWS_PROFILE": "team"}, "eu-north-1", 2),
        ({"AWS_PROFILE": "team", "AWS_ENDPOINT_URL": "http://127.0.0.1:3"}, "eu-north-1", 3),
        (
            {"AWS_ENDPOINT_URL": "http://127.0.0.1:3", "AWS_ENDPOINT_URL_S3": "http://127.0.0.1:4"},
            "eu-west-2",
            4,
        ),
        ({"AWS_ENDPOINT": "http://127.0.0.1:5"}, "eu-west-2", 1),
    ],
)
def test_region_and_endpoint_are_boto3s(configured, monkeypatch, variables, region, port):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    theirs = boto3.Session().client("s3")
    assert place(Settings().client(1, 1)) == place(theirs) == (region, f"http://127.0.0.1:{port}")


def test_the_names_of_other_tools_work_too(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    monkeypatch.setenv("AWS_ENDPOINT", "http://127.0.0.1:5")
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "sa-east-1")
    assert place(Settings().client(1, 1)) == ("eu-west-3", "http://127.0.0.1:5")


@pytest.mark.parametrize(("value", "is_signed"), [("true", False), ("1", False), ("false", True)])
def test_the_signature_can_be_skipped(s3_url, proxy, monkeypatch, value, is_signed):
    monkeypatch.setenv("AWS_SKIP_SIGNATURE", value)
    Bucket(s3_url).exists("a")
    assert ("Authorization" in proxy.requests[-1].headers) is is_signed


@pytest.mark.parametrize(("text", "seconds"), [("300s", 300), ("5m", 300), ("2 minutes", 120), ("7", 7)])
def test_times_have_units(monkeypatch, text, seconds):
    monkeypatch.setenv("AWS_TIMEOUT", text)
    assert Settings().timeout == seconds


def test_a_wrong_setting_is_named(s3_url, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "long")
    with pytest.raises(tx.StoreError, match=r"AWS_TIMEOUT must be a time.*'long'"):
        tx.open(s3_url)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH")
def test_a_private_authority_is_trusted_only_when_named(s3_url, _s3_port, tmp_path, monkeypatch):  # noqa: PT019
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    upload(f"{s3_url}/a", b"secret")
    monkeypatch.setenv("TEXSTORE_S3_PATIENCE", "1ms")
    with Proxy(_s3_port, tls=tls) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        with pytest.raises(tx.StoreError, match="CERTIFICATE_VERIFY_FAILED"):
            Bucket(s3_url).get("a")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        assert Bucket(s3_url).get("a") == b"secret"
