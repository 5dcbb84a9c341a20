"""Temporary aliases of functions that live in `run`. Import them from there."""

from rqa_console.workspace.run import group_name, stem

__all__ = ["group_name", "stem"]
