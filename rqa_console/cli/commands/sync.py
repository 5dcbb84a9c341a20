"""The commands under `rqa sync`, which send runs to TensorBoard or MLflow."""

from typing import Annotated

import typer

from engine.display import format_count
from rqa_console.cli.common import AnyRuns, AsJson, open_lab, say, show_json

Follow = Annotated[bool, typer.Option("--follow", "-f", help="Keep sending until no run is active.")]


def tensorboard(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="The folder to give to tensorboard --logdir.")],
    runs: AnyRuns = None,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Write runs to a TensorBoard folder.

    With no RUN, it takes all runs. Values that the folder already has are not written again.
    """
    counts = open_lab(context).sync("tensorboard", folder, *runs or (), follow=follow)
    _report_counts(counts, as_json)


def mlflow(
    context: typer.Context,
    uri: Annotated[
        str, typer.Argument(metavar="URI", help="The tracking URI, such as http://host:5000 or sqlite:///mlflow.db.")
    ],
    runs: AnyRuns = None,
    experiment: Annotated[
        str | None, typer.Option(metavar="NAME", help="The MLflow experiment. [default: the workspace's name]")
    ] = None,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Send runs to an MLflow experiment.

    With no RUN, it takes all runs. Values that the experiment already has are not sent again.
    """
    counts = open_lab(context).sync("mlflow", uri, *runs or (), experiment=experiment, follow=follow)
    _report_counts(counts, as_json)


def _report_counts(counts: dict[str, int], as_json: bool) -> None:
    """Say how many values were sent, and of how many runs."""
    if counts["values"]:
        say(f"Sent {format_count(counts['values'], 'value')} of {format_count(counts['runs'], 'run')}.")
    else:
        say("There was nothing to send. The tracker has every value already.")
    if as_json:
        show_json(counts)
