"""Runs an example that needs other hosts, against stand-ins. `test_docs.py` runs this, sealed off.

The arguments are a function's name, the example, and the example after it on its page. A host is
a network namespace with a home folder. Workers need no stopping, since they end with the seal.
"""

import json
import os
import re
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import sealed

HOSTS = ["ada", "bob", "cyd", "dan"]
KEY = ".config/gpupool/key"
# The lowest energy of 32 bits.
OPTIMUM = "64"

PROGRAMS = {
    "ssh": """
        host=$1; shift; cd "$HOMES/$host"
        unset XDG_CONFIG_HOME
        HOME=$PWD exec ip netns exec "$host" bash -euo pipefail -c "$*"
    """,
    "scp": 'target=${!#}; cp "${@:1:$#-1}" "$HOMES/${target/://}"',
    "scontrol": '[ "$*" = "show hostnames" ]; tr , "\\n" <<<"$SLURM_JOB_NODELIST"',
    # It waits in the queue until it is let go, and its nodes have no GPUs.
    "srun": """
        cat queue
        for node in $(scontrol show hostnames); do
            ip netns exec "$node" "${@/cuda:all/cpu@1}" &
        done
        wait
    """,
    # Ray's own command. The seal's setting, which keeps Ray from seeking a route to the internet
    # to learn its address, also forbids a second node. So this allows one, and gives the address.
    "ray": """exec python -c 'if True:
        from ray.scripts import scripts
        scripts.ray_constants.ENABLE_RAY_CLUSTER = True
        scripts.services.node_ip_address_from_perspective = lambda *_: "127.0.0.1"
        scripts.main()' "$@"
    """,
}


def sh(code, host=None):
    shell = ["ssh", host] if host else ["bash", "-euo", "pipefail", "-c"]
    return subprocess.run([*shell, code], stdout=subprocess.PIPE, text=True, check=True).stdout


def set_up():
    Path("stand-ins").mkdir(exist_ok=True)
    for name, code in PROGRAMS.items():
        Path("stand-ins", name).write_text(f"#!/bin/bash -eu\n{code}\n")
        Path("stand-ins", name).chmod(0o755)
    os.environ["PATH"] = f"{Path('stand-ins').absolute()}:{os.environ['PATH']}"
    os.environ["HOMES"] = str(Path("homes").absolute())

    # The seal has its own mounts, so nothing outside it sees these.
    Path("hosts").write_text(f"127.0.0.1 localhost {os.uname().nodename} HEAD\n")
    sh("mount --bind hosts /etc/hosts; mount -t tmpfs tmpfs /run")
    sh("ip link add switch type bridge; ip link set switch up")
    for number, host in enumerate(HOSTS, 1):
        sh(f"""
            mkdir -p homes/{host}
            echo 192.0.2.{number} {host} >>hosts
            ip netns add {host}
            ip link add {host} type veth peer name eth0 netns {host}
            ip link set {host} master switch up
            ip -n {host} address add 192.0.2.{number}/24 dev eth0
            ip -n {host} link set eth0 up
            ip -n {host} link set lo up
        """)


def start_worker(code, host):
    worker = subprocess.Popen(["ssh", host, code], stderr=subprocess.PIPE, text=True)
    for notice in worker.stderr:
        print(notice, end="", file=sys.stderr)
        if notice.startswith("gpupool: serving"):
            return worker
    raise AssertionError(f"the worker on {host} ended")


def check_search(text, hosts, shares="devices"):
    """Checks the answer, and that it came from the workers on `hosts`."""
    search = json.loads(text)
    assert search["result"]["best"][0]["score"] == OPTIMUM, search
    assert {re.match(r"tcp://(\w+)", it["id"])[1] for it in search["run"][shares]} == set(hosts)


def keys(code, _):
    sh(code, "ada")
    for host in ("ada", "bob", "cyd"):
        key = Path("homes", host, KEY)
        assert stat.S_IMODE(key.stat().st_mode) == 0o600
        assert key.read_bytes() == Path("homes/ada", KEY).read_bytes()


def workers(code, client):
    """The hosts have the copies that `keys` left."""
    started = {host: start_worker(code, host) for host in ("ada", "bob", "cyd")}
    printed = sh(f"{client.rstrip()} -o labs.json", "bob")
    assert all(f"tcp://{host}" in printed for host in started)
    check_search(Path("homes/bob/labs.json").read_text(), started)


def systemd(unit, _):
    root = Path("root").absolute()
    (root / "usr/local/bin").mkdir(parents=True)
    (root / "usr/local/bin/gpupool").symlink_to(shutil.which("gpupool"))
    sh(f"gpupool keygen {root}/etc/gpupool/key")
    unit = re.sub(r"(?<=[= ])/", f"{root}/", unit)
    Path("gpupool.service").write_text(unit)
    if shutil.which("systemd-analyze"):
        # A misspelt setting is only a warning.
        assert "gpupool.service" not in sh("systemd-analyze verify ./gpupool.service 2>&1")

    settings = dict(re.findall(r"^(\w+)=(.*)", unit, re.MULTILINE))
    environment = f'PYTHONPATH="$PYTHONPATH" {settings["Environment"]}'
    worker = start_worker(f"exec env -i {environment} {settings['ExecStart']}", "bob")
    search = "gpupool search labs --length 32 --devices tcp://bob --json"
    check_search(sh(f"{search} --key {root}/etc/gpupool/key", "ada"), ["bob"])
    # This is `systemctl stop`, after which any other status marks the unit as failed.
    worker.terminate()
    assert worker.wait() == 0


def slurm(script, _):
    Path("labs.sh").write_text(script)
    Path("labs.sh").chmod(0o755)
    os.mkfifo("queue")
    os.environ["XDG_CONFIG_HOME"] = str(Path("shared").absolute())
    sh("gpupool keygen shared/gpupool/key")
    first, second = HOSTS[:2], HOSTS[2:]
    # Requeued on other nodes, the job finds the first nodes' work in its checkpoint.
    for nodes, shares in ((first, "devices"), (second, "resumed_devices")):
        os.environ |= {"SLURM_JOB_ID": "123456", "SLURM_JOB_NODELIST": ",".join(nodes)}
        command = ["ip", "netns", "exec", nodes[0], "./labs.sh", "32"]
        job = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        # The workers start only once the script has missed them, so it has to wait.
        assert "tcp://" in job.stderr.readline()
        Path("queue").write_text("")
        assert job.wait() == 0
        check_search(Path("labs32.json").read_text(), first, shares)
        Path("labs32.json").unlink()


def ray(code, client):
    memory = {"object_store_memory": sealed.NODE["object_store_memory"]}
    resources = {"CPU": 1, "GPU": 0, **sealed.NODE["resources"], **memory}
    os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps(resources)
    sh(code)
    # This line is within the example's `with`.
    Path("client.py").write_text(f"{client}    print(len({{it.host for it in pool.devices}}))\n")
    assert sh("python client.py").split() == [OPTIMUM, "2"]


if __name__ == "__main__":
    assert sealed.is_sealed()
    set_up()
    globals()[sys.argv[1]](*sys.argv[2:])
