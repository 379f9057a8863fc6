"""Runs a script that starts Ray or opens ports in a network namespace with no route out.

`python sealed.py SCRIPT [ARGUMENT...]` needs root. Whatever the script starts ends with it.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

UNSHARE = ["unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]

# Without these, Ray looks for clouds' metadata services and reports its use.
QUIET = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
NODE = {"include_dashboard": False, "resources": {"TPU": 0}, "object_store_memory": 80 << 20}


def is_possible() -> bool:
    try:
        probe = subprocess.run([*UNSHARE, "ip", "link"], capture_output=True)
    except FileNotFoundError:
        return False
    return probe.returncode == 0


def is_sealed() -> bool:
    return os.environ.get("GPUPOOL_SEALED") == "1"


def run(script: str | Path, *arguments: str, timeout: float = 600) -> int:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        environment = os.environ | QUIET | {"HOME": home, "RAY_TMPDIR": home, "GPUPOOL_SEALED": "1"}
        environment.pop("RAY_ADDRESS", None)
        shell = ["sh", "-c", 'ip link set lo up && "$@"', "sh"]
        command = [*UNSHARE, *shell, sys.executable, str(script), *arguments]
        return subprocess.run(command, env=environment, timeout=timeout).returncode


if __name__ == "__main__":
    sys.exit(run(*sys.argv[1:]))
