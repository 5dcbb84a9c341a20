"""Creating a local MLflow database so that it appears whole or not at all."""

from pathlib import Path

from engine.files import atomic_write, prepare_output_file

_SQLITE = "sqlite:///"


def create_sqlite_store(uri: str) -> None:
    """Create the SQLite file that `uri` names, if it names one that does not exist yet.

    MLflow builds its tables by migrations that are not transactions. If it is stopped halfway, as by Ctrl-C during the
    first sync, it can never open that file again. So the file is built under a temporary name, and then renamed.
    """
    from filelock import FileLock
    from mlflow import MlflowClient

    if not uri.startswith(_SQLITE):
        return
    name = uri.removeprefix(_SQLITE)
    has_options_or_escapes = "?" in name or "%" in name
    if name in ("", ":memory:") or has_options_or_escapes:
        return
    path = Path(name).resolve()
    if path.exists():
        return
    # Two first syncs, to different experiments, must not replace each other's file.
    lock = path.with_name(f".{path.name}.lock")
    with FileLock(prepare_output_file(lock)):
        if not path.exists():
            with atomic_write(path) as partial:
                # The first query makes MLflow build its tables.
                MlflowClient(f"{_SQLITE}{partial}").get_experiment_by_name("Default")
        lock.unlink(missing_ok=True)
