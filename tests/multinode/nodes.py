"""A Ray head with no CPUs and two workers with a logical GPU each, all on loopback.

Each has its own home, working folder and temporary folder. Where mounts are allowed, no node sees the
`laptop` folder, and each sees another disk at `private_disk`.
"""

import os
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

import requests

from tests import servers

SECRET = f"planted-{secrets.token_hex(8)}"
HEAD = "127.0.0.2"
CAN_MOUNT = (
    subprocess.run("unshare --mount mount -t tmpfs none /mnt", shell=True, capture_output=True).returncode
    == 0
)


class Nodes:
    def __init__(self, folder):
        self.folder, self.laptop, self.private_disk = folder, folder / "laptop", folder / "private_disk"
        self.laptop.mkdir()
        self.private_disk.mkdir()
        self.token, self.port, self.dashboard = (
            secrets.token_hex(32),
            servers.free_port(),
            servers.free_port(),
        )
        self.address = f"http://127.0.0.1:{self.dashboard}"
        self.environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": self.token,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "disabled://",
            "RAY_metrics_report_interval_ms": "2000",
            "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "20",
            "GLOO_SOCKET_IFNAME": "lo",
            "HF_TOKEN": SECRET,
            "MLFLOW_TRACKING_TOKEN": SECRET,
        }
        self.processes = {}

    def start_head(self):
        options = ["--head", f"--port={self.port}", f"--dashboard-port={self.dashboard}", "--num-cpus=0"]
        self._start(
            HEAD, [*options, "--dashboard-host=127.0.0.1", f"--ray-client-server-port={servers.free_port()}"]
        )
        servers.wait_until(lambda: servers.listening(self.dashboard))

    def fill_up(self):
        """Start workers until two are running. If one ends instead, fail with its log."""
        while len(running := [ip for ip, process in self.processes.items() if process.poll() is None]) < 3:
            options = [f"--address={HEAD}:{self.port}", "--num-cpus=2", "--num-gpus=1"]
            self._start(f"127.0.0.{2 + len(self.processes)}", options)

        def have_all_joined():
            for ip in running:
                log = self.folder / ip.rpartition(".")[2] / "start.log"
                assert self.processes[ip].poll() is None, log.read_text()
            return {node["node_ip"] for node in self.list("nodes", "ALIVE")} == set(running)

        servers.wait_until(have_all_joined)

    def kill(self, node_id):
        (ip,) = [node["node_ip"] for node in self.list("nodes") if node["node_id"] == node_id]
        servers.kill(self.processes[ip])

    def stop(self):
        for process in reversed(self.processes.values()):
            servers.kill(process)

    def get(self, path):
        reply = requests.get(
            self.address + path, headers={"Authorization": f"Bearer {self.token}"}, timeout=60
        )
        reply.raise_for_status()
        return reply

    def list(self, what, state=None):
        found = self.get(f"/api/v0/{what}?detail=true&limit=10000").json()["data"]["result"]["result"]
        return [item for item in found if state in (None, item["state"])]

    def actors(self, kind, state=None):
        """Of the latest job."""
        job = max((job["job_id"] for job in self.list("actors")), default=None)
        return [
            one for one in self.list("actors", state) if kind in one["class_name"] and one["job_id"] == job
        ]

    def propray(self, *arguments, **variables):
        """Start the command on the laptop, in a new and empty folder unless `cwd` names one."""
        folder = variables.pop("cwd", None) or self.laptop / secrets.token_hex(4)
        folder.mkdir(exist_ok=True)
        return subprocess.Popen(
            [sys.executable, "-m", "propray", *map(str, arguments)],
            cwd=folder,
            env=self.environment | {"HOME": str(self.laptop)} | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def submit(self, *command, options=("--wait",), **variables):
        return self.propray(
            "submit", "--address", self.address, "--json", *options, "--", *command, **variables
        )

    def _start(self, ip, options):
        home = self.folder / ip.rpartition(".")[2]
        home.mkdir()
        # Keeps a head from asking clouds' metadata services where it is.
        (home / "ray_bootstrap_config.yaml").write_text("{}\n")
        command = [Path(sys.executable).with_name("ray"), "start", "--block", *options, f"--temp-dir={home}"]
        command += [f"--node-ip-address={ip}", "--object-store-memory=100000000", "--min-worker-port=0"]
        command += ["--max-worker-port=0", f"--dashboard-agent-listen-port={servers.free_port()}"]
        script = f"exec {shlex.join(map(str, command))}"
        mounts = "".join(f"mount -t tmpfs none {folder}; " for folder in (self.laptop, self.private_disk))
        with (home / "start.log").open("w") as log:
            self.processes[ip] = subprocess.Popen(
                ["unshare", "--mount", "sh", "-ec", mounts + script] if CAN_MOUNT else ["sh", "-c", script],
                cwd=home,
                env=self.environment | {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache")},
                stdout=log,
                stderr=log,
            )
