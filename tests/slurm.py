"""A one-node SLURM cluster in a network namespace of its own, with its own config, keys and state.

It reads and changes nothing of any SLURM that is installed, and its daemons can reach only their own loopback.
"""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support import wait_for

CONFIG = """\
ClusterName=komatrain-test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
ReturnToService=2
SlurmdParameters=config_overrides
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/slurmd.log
PlugStackConfig={root}/plugstack.conf
NodeName=localhost NodeHostname={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=test Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


@dataclass
class Cluster:
    prefix: list[str]
    env: dict[str, str]

    def start(self, *command, **options):
        return subprocess.Popen([*self.prefix, *map(str, command)], env=self.env, text=True, **options)

    def run(self, *command):
        return self.start(*command, stdout=subprocess.PIPE).communicate()[0].strip()

    def hurry_requeued_jobs(self):
        """SLURM holds a requeued job back for over two minutes."""
        for line in self.run("squeue", "--noheader", "--format=%i %r").splitlines():
            if line.endswith("BeginTime"):
                self.run("scontrol", "update", f"JobId={line.split()[0]}", "StartTime=now")


@contextmanager
def private_cluster(root: Path):
    with ExitStack() as stack:

        def kept(process):
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        holder = kept(subprocess.Popen(["unshare", "--net", "sleep", "infinity"]))
        wait_for(lambda: os.readlink(f"/proc/{holder.pid}/ns/net") != os.readlink("/proc/self/ns/net"), 10)
        env = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH"))}
        cluster = Cluster(
            ["nsenter", f"--net=/proc/{holder.pid}/ns/net"],
            env | {"SLURM_CONF": str(root / "slurm.conf"), "GLOO_SOCKET_IFNAME": "lo"},
        )
        cluster.run("ip", "link", "set", "lo", "up")
        cluster.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # or name look-ups find no configured address
        (root / "slurm.conf").write_text(CONFIG.format(root=root, host=socket.gethostname().partition(".")[0]))
        (root / "munge.key").write_bytes(os.urandom(128))
        (root / "munge.key").chmod(0o600)
        files = [f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "log", "seed")]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        kept(cluster.start("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files, **quiet))
        wait_for((root / "munge.socket").exists, 20)
        for folder in ("state", "spool"):
            (root / folder).mkdir()
        kept(cluster.start("slurmctld", "-D", **quiet))
        kept(cluster.start("slurmd", "-D", "-N", "localhost", **quiet))
        wait_for(lambda: cluster.run("sinfo", "--noheader", "--format=%t") == "idle", 60)
        try:
            yield cluster
        finally:
            cluster.run("scancel", "--me")
            wait_for(lambda: not cluster.run("squeue", "--noheader"), 60)
