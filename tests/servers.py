"""Real servers for the tests, all on loopback."""

import os
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager

import boto3

DUMMY_CREDENTIALS = {
    "AWS_ACCESS_KEY_ID": "texstore-tests",
    "AWS_SECRET_ACCESS_KEY": "texstore-tests-secret",
    "AWS_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"Gave up waiting for {what}"
        time.sleep(0.005)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port=None, **environment):
    """A process that is killed when the block ends, and listens on `port` when it starts."""
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command)], env=os.environ | environment, **quiet) as process:
        try:
            if port:
                wait_until(lambda: process.poll() is not None or is_listening(port), command[0])
                assert process.poll() is None, f"{command} ended"
            yield process
        finally:
            process.kill()


def s3_client():
    endpoint = os.environ["AWS_ENDPOINT_URL"]
    assert endpoint.startswith("http://127.0.0.1:")
    return boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")


def new_bucket():
    name = f"test-{uuid.uuid4().hex[:12]}"
    s3_client().create_bucket(Bucket=name)
    return f"s3://{name}"
