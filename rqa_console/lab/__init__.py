"""The verbs that the commands and the console share. Also the Python API:

    lab = Lab("~/experiments")
    run = lab.submit("finetune", model="distilbert/distilbert-base-uncased-distilled-squad", epochs=1)
    (run,) = lab.wait(run)
    print(run.f1)

Modules that load pydantic or numpy are imported where they are used, so that listing runs stays quick.
"""

from rqa_console.lab.composing import Composing
from rqa_console.lab.data import Data
from rqa_console.lab.housekeeping import Housekeeping
from rqa_console.lab.models import Models
from rqa_console.lab.studies import Studies


class Lab(Studies, Composing, Housekeeping, Data, Models):
    """A workspace, and everything that can be done in it."""
