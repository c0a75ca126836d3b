"""The default number of workers depends on the device that the first worker selects."""

import sys
from contextlib import closing

import pytest

from pettrack_synth.config.spec import load_spec
from pettrack_synth.jobs import runner
from pettrack_synth.jobs.options import parse_options
from pettrack_synth.jobs.worker import REPLY_PREFIX
from pettrack_synth.jobs.worker_pool import WorkerPool

MOCK_WORKER = """
import json, sys
for request in sys.stdin:
    result = {"device": "mock", "uses_gpu": json.loads(request)["arguments"]["uses_gpu"]}
    print(sys.argv[1] + json.dumps({"event": "done", "result": result}), flush=True)
"""


@pytest.mark.parametrize(
    ("uses_gpu", "arguments", "expected_count"),
    [(False, [], 6), (True, [], 4), (True, ["--workers=6"], 6)],
)
def test_default_worker_count_is_limited_on_gpu(uses_gpu, arguments, expected_count):
    options = parse_options(["--out=data", "--count=100", *arguments])
    spec = load_spec(None, None, 0, {"engine": "cycles"})
    command = [sys.executable, "-c", MOCK_WORKER, REPLY_PREFIX]
    with closing(WorkerPool(command, {"uses_gpu": uses_gpu})) as pool:
        assert runner._start_workers(pool, options, spec, worker_count=6) == "mock"
        assert len(pool.workers) == expected_count
