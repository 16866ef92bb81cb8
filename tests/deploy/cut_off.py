"""A worker's preload script: pull its own cable once it has extracted one segment's features."""

import subprocess

from distributed import WorkerPlugin


class CutOff(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish == "memory" and "extracting" in str(key):
            subprocess.run(["ip", "link", "set", "eth0", "down"], check=True)
            print("Cut off", flush=True)


async def dask_setup(worker):
    await worker.plugin_add(CutOff())
