"""A real Slurm of two nodes, in a temporary folder and on loopback only.

    export SLURM_CONF=$(python tests/slurm_cluster.py start)
    python tests/slurm_cluster.py stop

It needs Debian's slurmctld, slurmd, slurm-client and munge, and touches none of their own files or services.
Each node is a slurmd on this machine. The default partition has only the first, and `both` has the two.
"""

import getpass
import ipaddress
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

_PREFIX = "rqa-slurm-"
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"
_DAEMONS = ("munged", "slurmctld", "slurmd")
NODES = ("node1", "node2")
_CONF = """\
ClusterName=rqa-test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
# A requeued job waits until its old credential has expired.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/%n.spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
MessageTimeout=3
ReturnToService=2
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=4 RealMemory=8000
NodeName=node2 NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=4 RealMemory=8000
PartitionName=main Nodes=node1 Default=YES State=UP
PartitionName=urgent Nodes=node1 PriorityTier=2 State=UP
PartitionName=both Nodes=ALL State=UP
PartitionName=closed Nodes=ALL State=DOWN
"""


def obstacle():
    """Why no cluster can be started here, if none can."""
    if missing := [name for name in (*_DAEMONS, "sbatch") if not shutil.which(name, path=_PATH)]:
        return f"{missing[0]} is not installed: apt-get install slurmctld slurmd slurm-client munge"
    with suppress(OSError):
        if ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            return None
    return "Slurm's daemons listen on the host name's address, and here that is not a loopback one"


def start():
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    folder.chmod(0o755)
    for name in ("state", *(f"{node}.spool" for node in NODES)):
        (folder / name).mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    with ExitStack() as held:  # All are open at once, so that they differ.
        servers = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in ("controller", *NODES)]
        ports = [server.getsockname()[1] for server in servers]
    host, conf = socket.gethostname().split(".")[0], folder / "slurm.conf"
    conf.write_text(_CONF.format(folder=folder, host=host, ports=ports, user=getpass.getuser()))
    files = {"socket": "munge.socket", "key-file": "munge.key", "pid-file": "munged.pid"}
    files |= {"log-file": "munged.log", "seed-file": "munged.seed"}
    try:
        run(conf, "munged", "--force", *(f"--{option}={folder / name}" for option, name in files.items()))
        run(conf, "slurmctld")
        for node in NODES:
            run(conf, "slurmd", "-N", node)
        _wait(lambda: run(conf, "sinfo", "-h", "-p", "both", "-o", "%t", check=False) == "idle")
    except Exception as error:
        logs = "".join(log.read_text()[-1500:] for log in folder.glob("*.log"))
        stop(conf)
        raise RuntimeError(f"Slurm did not start:\n{logs}") from error
    return conf


def stop(conf):
    if not conf.parent.name.startswith(_PREFIX):
        raise SystemExit(f"{conf} is not a cluster that this script started.")
    with suppress(TimeoutError):
        empty_queue(conf)
    for process in daemons(conf).values():
        process.kill()
    shutil.rmtree(conf.parent)


def empty_queue(conf):
    run(conf, "scancel", f"--user={getpass.getuser()}", check=False)
    _wait(lambda: not run(conf, "squeue", "-h", check=False))


def daemons(conf):
    """The living ones by name. A slurmd goes by its node's name."""
    found = {}
    for name in ("munged", "slurmctld", *NODES):
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int((conf.parent / f"{name}.pid").read_text()))
            if process.name() in _DAEMONS:
                found[name] = process
    return found


def run(conf, *command, check=True):
    environment = os.environ | {"SLURM_CONF": str(conf), "PATH": _PATH}
    return subprocess.run(command, env=environment, check=check, capture_output=True, text=True).stdout.strip()


def _wait(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.2)


if __name__ == "__main__":
    if sys.argv[1:] == ["start"]:
        print(sys.exit(why) if (why := obstacle()) else start())
    elif sys.argv[1:] == ["stop"] and "SLURM_CONF" in os.environ:
        stop(Path(os.environ["SLURM_CONF"]))
    else:
        sys.exit(__doc__)
