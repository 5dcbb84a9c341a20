"""`rqa run`: a command for each recipe, made only when asked for, so that other commands never load the specs."""

from typing import Any

from rqa_console.cli.repeated_flags import CheckedGroup


class RecipeGroup(CheckedGroup):
    hint_for_repeats = "Give it once. To sweep a field, put commas between its values."

    def list_commands(self, ctx: Any) -> list[str]:
        from engine.spec import all_recipes

        return list(all_recipes())

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        from rqa_console.cli.commands.run import command_for

        return command_for(cmd_name)
