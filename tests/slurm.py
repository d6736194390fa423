"""A two-node SLURM cluster, with its own config, keys and state. It reads and changes nothing of any other SLURM.

Each node has namespaces of its own for its network, its name and its /etc/hosts. One virtual cable joins the two, so
the daemons, which listen on every address, can be reached from nowhere else.
"""

import os
import shlex
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from tests.support import ROOT, put, wait_for

NODES = {"node1": "192.0.2.1", "node2": "192.0.2.2"}
CONFIG = """\
ClusterName=komatrain-test
SlurmctldHost=node1({node1})
SlurmUser=root
AuthInfo=socket={root}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=30
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerType=sched/builtin
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
SlurmdParameters=config_overrides
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/%n
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/%n.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/%n.log
PlugStackConfig={root}/plugstack.conf
NodeName=node1 NodeAddr={node1} CPUs=2
NodeName=node2 NodeAddr={node2} CPUs=2
PartitionName=DEFAULT Nodes=ALL MaxTime=INFINITE State=UP
PartitionName=requeuing Default=YES
PartitionName=cancelling PreemptMode=CANCEL
PartitionName=warning PreemptMode=CANCEL GraceTime=120
PartitionName=urgent PriorityTier=2
"""
"""A partition's name says what SLURM does to its jobs when an urgent one needs their cores."""


@dataclass
class Node:
    holder: int
    """The process whose namespaces are the node."""
    env: dict[str, str]

    def start(self, *command, **options):
        inside = ["nsenter", f"--target={self.holder}", "--net", "--uts", "--mount", "--wd"]
        return subprocess.Popen([*inside, *map(str, command)], env=self.env, text=True, **options)

    def run(self, *command, check=True):
        process = self.start(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        printed, said = process.communicate()
        assert not (check and process.returncode), f"{command}: {said}"
        return printed.strip()


class Cluster(Node):
    """Commands run on the first node."""

    def submit(self, log, options, *command):
        """A batch job whose one step is the command, which may begin with options for srun."""
        step = shlex.join(["srun", *map(str, command)])
        output = [f"--output={log}", "--open-mode=append"]
        return self.run("sbatch", "--parsable", "--requeue", *output, *options.split(), f"--wrap={step}")

    def shown(self, job, field):
        return self.run("squeue", "--noheader", "--states=all", f"--job={job}", f"--Format={field}:80")

    def queue(self):
        """The jobs that haven't ended. SLURM would hold one that was requeued back for over two minutes."""
        jobs = dict(line.split(maxsplit=1) for line in self.run("squeue", "-h", "--array", "-o%i %r").splitlines())
        for job, reason in jobs.items():
            if reason == "BeginTime":
                self.run("scontrol", "update", f"JobId={job}", "StartTime=now", check=False)
        return list(jobs)

    def wait_for(self, condition):
        def met():
            jobs = self.queue()
            is_met = condition()
            assert is_met or jobs, "every job has ended"
            return is_met

        wait_for(met, pause=0.5)

    def ending_of(self, job):
        wait_for(lambda: job not in self.queue(), pause=0.5)
        return self.shown(job, "State")

    def pre_empt(self):
        """Returns once a job of higher priority has had every core."""
        job = self.submit(os.devnull, "--partition=urgent --nodes=2 --ntasks-per-node=2", "true")
        assert self.ending_of(job) == "COMPLETED"

    def clear(self):
        self.run("scancel", "--me")
        wait_for(lambda: not self.queue(), 90, pause=0.5)


def _set_up(node, name, root):
    # As on Debian, a node's own name means 127.0.1.1 to it.
    lines = [f"{'127.0.1.1' if other == name else address} {other}" for other, address in NODES.items()]
    node.run(
        "mount", "--bind", put(root / f"{name}.hosts", "\n".join(["127.0.0.1 localhost", *lines, ""])), "/etc/hosts"
    )
    node.run("hostname", name)
    node.run("ip", "address", "add", f"{NODES[name]}/24", "dev", "cable")
    for interface in ("lo", "cable"):
        node.run("ip", "link", "set", interface, "up")
    (root / name).mkdir()


@contextmanager
def private_cluster(root: Path):
    with ExitStack() as stack:

        def kept(process):
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return process

        def holder():
            pid = kept(subprocess.Popen(["unshare", "--net", "--uts", "--mount", "sleep", "infinity"], cwd=ROOT)).pid
            wait_for(lambda: psutil.Process(pid).name() == "sleep", 20)  # only then are its mounts private
            return pid

        env = {name: value for name, value in os.environ.items() if not name.startswith(("SLURM", "SBATCH", "GLOO"))}
        env["SLURM_CONF"] = str(put(root / "slurm.conf", CONFIG.format(root=root, **NODES)))
        cluster, second = Cluster(holder(), env), Node(holder(), env)
        cluster.run("ip", "link", "add", "cable", "type", "veth", "peer", "name", "cable", "netns", second.holder)
        nodes = dict(zip(NODES, (cluster, second), strict=True))
        for name, node in nodes.items():
            _set_up(node, name, root)
        (root / "munge.key").write_bytes(os.urandom(128))
        (root / "munge.key").chmod(0o600)
        files = [f"--{name}-file={root}/munge.{name}" for name in ("key", "pid", "log", "seed")]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        kept(cluster.start("munged", "--foreground", "--force", f"--socket={root}/munge.socket", *files, **quiet))
        wait_for((root / "munge.socket").exists, 20)
        (root / "state").mkdir()
        kept(cluster.start("slurmctld", "-D", **quiet))
        for name, node in nodes.items():
            kept(node.start("slurmd", "-D", "-N", name, **quiet))
        wait_for(lambda: cluster.run("sinfo", "--noheader", "--format=%t", check=False) == "idle", 60)
        yield cluster
