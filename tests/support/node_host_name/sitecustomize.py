"""On a Slurm job's PYTHONPATH, this makes the node's name the host name, as it is where each node is a machine.

The test cluster's nodes share one machine. Without this, rqa would take a worker on the other node for a local one.
"""

import os
import socket

if "SLURMD_NODENAME" in os.environ:
    socket.gethostname = lambda: os.environ["SLURMD_NODENAME"]
