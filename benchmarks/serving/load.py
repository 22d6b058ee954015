"""Load from `wrk`, with many different requests sent in turn."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

CONNECTIONS = 16
SCRIPT = """
local requests, sent = {}, 0
function init(args)
  local headers = {["Content-Type"] = "application/json", ["Authorization"] = args[2]}
  for line in io.lines(args[1]) do
    local method, path, body = line:match("^(%S+) (%S+) (.*)$")
    requests[#requests + 1] = {method, path, headers, body ~= "" and body or nil}
  end
  keyed = args[3] ~= ""  and args[3]
end
function request()
  sent = sent + 1
  local own = requests[sent % #requests + 1]
  own[3]["Idempotency-Key"] = keyed and keyed .. sent or nil
  return wrk.format(unpack(own, 1, 4))
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
        latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout)
end
"""

# A method, a path, and a JSON body or None.
Request = tuple[str, str, object]


class Result(NamedTuple):
    rate: float
    p50: float
    p99: float

    def __str__(self) -> str:
        return f"{self.rate:,.0f} a second, p50 {self.p50:.2f} ms, p99 {self.p99:.1f} ms"


def load(
    address: str,
    requests: Sequence[Request],
    seconds: int,
    key: str = "",
    idempotent: bool = False,
    connections: int = CONNECTIONS,
) -> Result:
    if not shutil.which("wrk"):
        raise SystemExit("This benchmark needs wrk on the PATH.")
    lines = (f"{m} {path} {json.dumps(body) if body else ''}\n" for m, path, body in requests)
    with tempfile.TemporaryDirectory() as name:
        script = Path(name, "load.lua")
        file = Path(name, "requests")
        script.write_text(SCRIPT)
        file.write_text("".join(lines))
        options = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout=60", f"--script={script}"]
        arguments = [str(file), f"Bearer {key}", name if idempotent else ""]
        output = subprocess.check_output(["wrk", *options, address, "--", *arguments], text=True)
    *figures, errors = map(float, output.splitlines()[-1].split())
    if errors:
        raise SystemExit(f"{errors:.0f} requests failed:\n{output}")
    result = Result(*figures)
    # The server still works on the requests that wrk left behind, which would slow the next turn.
    time.sleep(result.p99 / 1000)
    return result


def summary(results: Sequence[Result]) -> str:
    rates = [result.rate for result in results]
    return f"{median(results)} (rates from {min(rates):,.0f} to {max(rates):,.0f})"


def median(results: Sequence[Result]) -> Result:
    return Result(*map(statistics.median, zip(*results, strict=True)))
