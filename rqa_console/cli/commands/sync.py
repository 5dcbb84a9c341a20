"""`sync tensorboard` and `sync mlflow`."""

from typing import Annotated

import typer

from rqa_console.cli.common import AnyRuns, AsJson, open_lab, say, show_json
from rqa_console.reports.render.text import counted

app = typer.Typer(rich_markup_mode=None, no_args_is_help=True, help="Send settings, curves and scores to a tracker.")

Follow = Annotated[bool, typer.Option("--follow", "-f", help="Keep sending until no run is active.")]


@app.command()
def tensorboard(
    context: typer.Context,
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="The folder to give to tensorboard --logdir.")],
    runs: AnyRuns = None,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Write what a TensorBoard folder lacks of these runs, or of all."""
    _report(open_lab(context).sync("tensorboard", folder, *runs or (), follow=follow), as_json)


@app.command()
def mlflow(
    context: typer.Context,
    uri: Annotated[str, typer.Argument(metavar="URI", help="Such as http://host:5000 or sqlite:///mlflow.db.")],
    runs: AnyRuns = None,
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="[default: the workspace's name]")] = None,
    follow: Follow = False,
    as_json: AsJson = False,
) -> None:
    """Send what an MLflow experiment lacks of these runs, or of all."""
    _report(open_lab(context).sync("mlflow", uri, *runs or (), experiment=experiment, follow=follow), as_json)


def _report(sent: dict[str, int], as_json: bool) -> None:
    news = f"Sent {counted(sent['values'], 'value')} of {counted(sent['runs'], 'run')}."
    say(news if sent["values"] else "It has every value already.")
    if as_json:
        show_json(sent)
