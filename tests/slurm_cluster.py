"""A real Slurm of one node, in a temporary folder and on loopback only.

    export SLURM_CONF=$(python tests/slurm_cluster.py start)
    python tests/slurm_cluster.py stop

It needs Debian's slurmctld, slurmd, slurm-client and munge, and touches none of their own files or services.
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
from contextlib import suppress
from pathlib import Path

import psutil

_PREFIX = "rqa-slurm-"
_PATH = f"{os.environ.get('PATH', '')}:/usr/sbin"
_DAEMONS = ("munged", "slurmctld", "slurmd")
_CONF = """\
ClusterName=rqa-test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
# A requeued job waits until its old credential has expired.
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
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
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 State=UP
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
    for name in ("state", "spool"):
        (folder / name).mkdir()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = one.getsockname()[1], other.getsockname()[1]
    host, conf = socket.gethostname().split(".")[0], folder / "slurm.conf"
    conf.write_text(_CONF.format(folder=folder, host=host, ports=ports, user=getpass.getuser()))
    files = {"socket": "munge.socket", "key-file": "munge.key", "pid-file": "munged.pid"}
    files |= {"log-file": "munged.log", "seed-file": "munged.seed"}
    try:
        run(conf, "munged", "--force", *(f"--{option}={folder / name}" for option, name in files.items()))
        run(conf, "slurmctld")
        run(conf, "slurmd")
        _wait(lambda: run(conf, "sinfo", "-h", "-p", "main", "-o", "%t", check=False) == "idle")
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
    for process in daemons(conf):
        process.kill()
    shutil.rmtree(conf.parent)


def empty_queue(conf):
    run(conf, "scancel", f"--user={getpass.getuser()}", check=False)
    _wait(lambda: not run(conf, "squeue", "-h", check=False))


def daemons(conf):
    found = []
    for name in _DAEMONS:
        with suppress(OSError, ValueError, psutil.Error):
            if (process := psutil.Process(int((conf.parent / f"{name}.pid").read_text()))).name() == name:
                found.append(process)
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
