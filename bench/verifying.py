"""`verify` on the slowest conversion of the corpus."""

import json
import subprocess
import sys
import time

from tests.support.conversions import project

CASE = "strimzi-kafka"


def measure(folder, env):
    """The command's seconds, and what it found."""
    command = [sys.executable, "-m", "crdbridge", "verify", project(CASE, folder), "-o", "json"]
    began = time.perf_counter()
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    return seconds, {
        (each["id"], each["version"], each["path"]) for each in json.loads(done.stdout)["findings"]
    }
