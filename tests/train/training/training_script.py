"""Call ``train_pet`` in a separate process, with the JSON arguments in ``sys.argv[1]``.

Each process logs its sample keys and its listening sockets in the directory ``KEY_LOG_DIRECTORY``,
and the process group is killed at step ``KILL_AT_STEP``. Spawned processes import this file again,
so the patches also apply to them.
"""

import ipaddress
import json
import logging
import os
import signal
import sys
from pathlib import Path

import numpy as np

from pettrack_train.data.sampling import ResumableBatchSampler
from pettrack_train.training.pose.module import StageModule
from pettrack_train.training.pose.train import train_pet

original_iter, original_training_step = ResumableBatchSampler.__iter__, StageModule.training_step


def iterate_and_log_keys(sampler):
    for keys in original_iter(sampler):
        with Path(os.environ["KEY_LOG_DIRECTORY"], f"{os.getpid()}.keys").open("a") as log:
            log.writelines(f"{epoch} {sample_index}\n" for epoch, sample_index in keys)
        yield keys


def find_listening_addresses():
    """Yield the address of each listening TCP socket of this process, on Linux."""
    open_files = {path.resolve().name for path in Path("/proc/self/fd").glob("*")}
    for table in Path("/proc/self/net").glob("tcp*"):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == "0A" and f"socket:[{fields[9]}]" in open_files:  # 0A is LISTEN.
                words = np.frombuffer(bytes.fromhex(fields[1].partition(":")[0]), np.uint32)
                yield ipaddress.ip_address(words.byteswap().tobytes())


def run_step_or_kill(module, batch, index):
    with Path(os.environ["KEY_LOG_DIRECTORY"], "addresses.txt").open("a") as log:
        log.writelines(f"{address}\n" for address in find_listening_addresses())
    if str(module.global_step) == os.environ.get("KILL_AT_STEP"):
        os.killpg(0, signal.SIGKILL)
    return original_training_step(module, batch, index)


ResumableBatchSampler.__iter__ = iterate_and_log_keys
StageModule.training_step = run_step_or_kill

if __name__ == "__main__":
    logging.getLogger("pettrack_train").setLevel(logging.INFO)
    train_pet(**json.loads(sys.argv[1]))
