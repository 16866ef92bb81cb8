"""A store on a server that stalls, throttles, refuses and loses replies."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import texstore as tx
from tests.servers import (
    Proxy,
    Refusal,
    Trickle,
    cut_short,
    free_port,
    lose_reply,
    new_bucket,
    stall,
    stall_midway,
    upload,
    wait_until,
    wait_until_asleep,
)
from tests.store.test_faults import minio
from texstore.buckets import retries
from texstore.storage.s3 import Bucket

DATA = bytes(range(256)) * 40
LARGE = DATA * 300
SLOW_DOWN = Refusal(503, "SlowDown")


@pytest.fixture
def bucket(s3_url, proxy):
    """A bucket that holds DATA at `a`."""
    upload(f"{s3_url}/a", DATA)
    proxy.requests.clear()
    return Bucket(s3_url)


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between tries, which pass at once on a clock of their own, with the default patience."""
    taken = []

    class Clock:
        sleep = taken.append
        monotonic = staticmethod(lambda: time.monotonic() + sum(taken))

    monkeypatch.setattr(retries, "time", Clock)
    monkeypatch.delenv("TEXSTORE_S3_PATIENCE")
    return taken


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", [stall, stall_midway, cut_short, lose_reply, SLOW_DOWN, Refusal(500), Refusal(502), Refusal(429)]
)
def test_a_passing_fault_is_ridden_out(bucket, proxy, monkeypatch, fault):
    monkeypatch.setenv("AWS_TIMEOUT", "300ms")
    monkeypatch.delenv("TEXSTORE_S3_PATIENCE")  # on a busy machine, sound replies time out too
    for request, right in [
        (lambda: bucket.get("a"), DATA),
        (lambda: bucket.children(""), ["a"]),
        (lambda: bucket.exists("a"), True),
    ]:
        proxy.requests.clear()
        proxy.inject(fault, times=1)
        assert request() == right
        assert proxy.count() > 1


@pytest.mark.slow
def test_a_transfer_that_is_moving_has_no_time_limit(bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "6s")
    proxy.inject(Trickle(7))
    assert (bucket.get("a"), proxy.count()) == (DATA, 1)


def test_a_server_slower_than_the_timeout_is_given_longer(bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "0.2")
    monkeypatch.delenv("TEXSTORE_S3_PATIENCE")
    bucket.exists("a")
    proxy.delay = 0.3
    assert bucket.create("b", DATA)


def test_a_timeout_is_called_one(bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "100ms")
    monkeypatch.setenv("TEXSTORE_S3_PATIENCE", "100ms")
    proxy.inject(stall)
    with pytest.raises(
        tx.StoreError, match=r"Cannot read s3://.*/a at .* timed out after 0.2 s .*AWS_TIMEOUT"
    ):
        bucket.get("a")


def test_slow_down_is_waited_on_for_minutes_and_the_user_is_told(bucket, proxy, pauses, caplog):
    proxy.inject(SLOW_DOWN)
    with pytest.raises(tx.StoreError, match=r"tries in 30\d s. It answered 503 SlowDown"):
        bucket.get("a")
    assert 15 < proxy.count() < 45
    assert 2 <= len(caplog.messages) <= 5
    assert all("Waiting to read" in message and "SlowDown" in message for message in caplog.messages)


def test_a_job_that_gave_up_does_not_wait_again_to_tidy_up(bucket, proxy, pauses):
    proxy.inject(SLOW_DOWN)
    for _ in range(3):
        with pytest.raises(tx.StoreError):
            bucket.delete("a")
    assert sum(pauses) < 310


@pytest.mark.slow
def test_a_worker_that_waits_tells_its_client(bucket, proxy, client):
    def read(location, endpoint):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            patch.setattr("texstore.buckets.retries._BRIEF", 0)
            return Bucket(location).get("a")

    heard = []
    client.subscribe_topic("warn", lambda event: heard.append(event[1]))
    proxy.inject(SLOW_DOWN, times=1)
    assert client.submit(read, bucket.location, proxy.url).result() == DATA
    wait_until(lambda: heard, "the worker's word")
    assert "SlowDown" in heard[0]


def test_a_server_that_goes_away_is_waited_for(bucket, proxy, pauses):
    bucket.exists("a")
    proxy.inject(Refusal(502), times=12)
    assert bucket.get("a") == DATA
    assert sum(pauses) > 30


def test_a_conflict_backs_off_and_ends(bucket, proxy, pauses):
    conflict = Refusal(409, "ConditionalRequestConflict")
    proxy.inject(conflict, "PUT", times=3)
    assert bucket.create("b", DATA)
    proxy.inject(conflict, "PUT")
    assert not bucket.create("a", DATA)
    with pytest.raises(tx.StoreError, match=r"Cannot write .*conflict"):
        bucket.create("c", DATA)
    assert proxy.count("PUT") < 50


def test_a_wrong_address_or_key_is_not_waited_for(bucket, proxy, pauses, monkeypatch):
    with pytest.raises(tx.StoreError, match="no such bucket"):
        Bucket(f"{bucket.location}-not").exists("a")
    proxy.inject(Refusal(403, "InvalidAccessKeyId"))
    with pytest.raises(tx.StoreError, match="access key is unknown"):
        bucket.exists("a")
    assert pauses == []
    monkeypatch.setenv("AWS_ENDPOINT_URL", nowhere := f"http://127.0.0.1:{free_port()}")
    with pytest.raises(tx.StoreError, match=f"at {nowhere}.*refused"):
        bucket.exists("a")
    assert sum(pauses) <= 3


def test_a_web_page_is_neither_a_missing_object_nor_an_empty_listing(bucket, proxy, pauses):
    proxy.inject(Refusal(404), times=1)
    with pytest.raises(tx.StoreError, match="404"):
        bucket.get("a")
    proxy.inject(Refusal(200))
    with pytest.raises(tx.StoreError, match="does not speak S3"):
        bucket.children("")


def test_a_write_whose_reply_is_lost_is_ours_and_a_rival_with_our_bytes_is_not(bucket, proxy):
    for key, is_ours in [("b", True), ("b", False), ("a", False)]:
        proxy.inject(lose_reply, "PUT", times=1)
        assert bucket.create(key, DATA) is is_ours


@pytest.mark.slow
def test_jobs_know_their_work_when_each_reply_to_a_write_is_lost(s3_url, proxy, textures, pauses, cli):
    written = set()

    def lose_the_first(exchange):
        answer, write = exchange.ask(), (exchange.path, exchange.headers["x-amz-meta-writer"])
        exchange.close_connection = write not in written
        written.add(write)
        if not exchange.close_connection:
            exchange.reply(*answer)

    proxy.inject(lose_the_first, "PUT")
    store = tx.open(s3_url)
    assert cli("ingest", s3_url, "t", textures, "--json").json["added"] == 36
    assert len(store["t"].drop("brick/00.png")) == 35
    store.remove("t")
    assert "t" not in store


def test_an_object_that_is_there_already_is_not_downloaded(bucket, proxy):
    assert bucket.create("large", LARGE)
    assert not bucket.create("large", LARGE)
    assert sum(request.size for request in proxy.requests) < 1000


def test_an_empty_object_exists(bucket):
    assert [bucket.create("empty", b""), bucket.create("empty", b"")] == [True, False]
    assert (bucket.exists("empty"), bucket.get("empty")) == (True, b"")


def test_requests_from_threads_overlap(bucket, proxy):
    proxy.inject(lambda exchange: (wait_until(lambda: proxy.count() >= 40, "all"), Trickle(0)(exchange)))
    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(bucket.get, "a" * 40)) == [DATA] * 40
    assert proxy.most_at_once == 40


@pytest.mark.slow
def test_odd_keys_in_a_store_do_no_harm(s3_url, textures):
    store = tx.open(f"{s3_url}/s")
    values = store.ingest("t", textures).features("lbp").compute()
    keys = [found.key for found in Bucket(store.location).walk("")]
    folders = {key[: at + 1] for key in keys for at in range(len(key)) if key[at] == "/"}
    for folder in {"", *folders}:
        for name in ("", "/run.txt", "./x", "Icon\r"):
            upload(f"{s3_url}/s/{folder}{name}", b"")
    store = tx.open(f"{s3_url}/s")
    assert not store.verify().damage
    store.gc()
    assert list(store) == ["t"]
    assert store["t"].features("lbp").compute().equals(values)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_connections_of_its_own(bucket):
    assert bucket.get("a") == DATA
    with retries._lock:  # as when another thread is making a request
        child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(bucket.get("a") != DATA))
        child.start()
    child.join(120)
    child.kill()
    assert (child.exitcode, bucket.get("a")) == (0, DATA)


@pytest.mark.slow
@pytest.mark.parametrize("fault", [SLOW_DOWN, stall])
@pytest.mark.parametrize("request_", ["GET .*/texstore.json", "PUT .*/tiles/"])
def test_ctrl_c_ends_a_wait(s3_url, proxy, textures, fault, request_):
    def begin_outage(exchange):
        proxy.inject(fault)
        fault(exchange)

    proxy.inject(begin_outage, request_, times=1)
    assert_ctrl_c_ends_it(proxy, request_, "ingest", s3_url, "t", textures)


@pytest.mark.slow
def test_ctrl_c_ends_a_wait_for_several_sources(s3_url, proxy, tmp_path):
    proxy.inject(stall)
    assert_ctrl_c_ends_it(proxy, "GET", "ingest", tmp_path / "s", "t", f"{s3_url}/a.png", f"{s3_url}/b.png")


def assert_ctrl_c_ends_it(proxy, request_, *arguments):
    command = [sys.executable, "-m", "texstore", *arguments]
    patient = os.environ | {"TEXSTORE_S3_PATIENCE": "1h", "AWS_TIMEOUT": "1h"}
    with subprocess.Popen(command, env=patient) as job:
        try:
            wait_until(lambda: proxy.count(request_), "the outage")
            wait_until_asleep(job.pid)
            job.send_signal(signal.SIGINT)
            assert job.wait(120) == 130
        finally:
            job.kill()


@pytest.mark.slow
def test_a_server_that_checks_signatures_agrees(tmp_path, monkeypatch):
    with minio(tmp_path, port := free_port()), Proxy(port) as proxy, monkeypatch.context() as patch:
        bucket = Bucket(new_bucket())
        names = sorted(["50% a+b #1?.png", "Icon\r", "é%2F", "empty", "large"])
        for name in names:
            data = {"empty": b"", "large": LARGE}.get(name, DATA)
            assert [bucket.create(name, data), bucket.create(name, data)] == [True, False]
            assert (bucket.exists(name), bucket.get(name)) == (True, data)
        assert bucket.children("") == [found.key for found in bucket.walk("")] == names
        patch.setenv("AWS_ENDPOINT_URL", proxy.url)
        proxy.inject(lose_reply, "PUT", times=1)
        assert bucket.create("lost", LARGE)
        patch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        with pytest.raises(tx.StoreError, match="secret key is wrong"):
            bucket.exists("lost")
