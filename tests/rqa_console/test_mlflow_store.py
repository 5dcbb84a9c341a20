"""The first sync to a local MLflow database."""

import os
import subprocess
import sys

from rqa_console.machine.environment import with_rqa_importable
from tests.support.runs import ended_run

# It dies just after MLflow's first migration has added a column, and before that migration is recorded.
KILLED_WHILE_MIGRATING = """
import os
from sqlalchemy import Engine, event
from rqa_console.cli.main import main

@event.listens_for(Engine, "after_cursor_execute")
def die(connection, cursor, statement, *others):
    if statement.startswith("ALTER TABLE metrics ADD COLUMN"):
        os._exit(9)

main()
"""


def test_a_first_sync_that_is_killed_does_not_ruin_the_database(rqa, workspace):
    ended_run(workspace)
    arguments = ["sync", "mlflow", f"sqlite:///{workspace.root}/mlflow.db"]
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_MIGRATING, *arguments], env=with_rqa_importable(os.environ)
    )
    assert killed.returncode == 9
    assert rqa(*arguments, "--json").json["runs"] == 1
