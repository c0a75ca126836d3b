"""The base class of the add-on's operators."""

from typing import Any

import bpy

from ..utils.errors import SynthError, describe_error


class Operator(bpy.types.Operator):
    """An operator that reports invalid input as an error message instead of a traceback.

    A subclass implements ``run``, and its docstring is its tooltip.
    """

    def run(self, context: Any) -> str | None:
        """Perform the operation, and optionally return a message for the status bar."""
        raise NotImplementedError

    def execute(self, context: Any) -> set[str]:
        try:
            message = self.run(context)
        except (SynthError, OSError) as error:
            self.report({"ERROR"}, describe_error(error))
            return {"CANCELLED"}
        if message:
            self.report({"INFO"}, message)
        return {"FINISHED"}

    @classmethod
    def check_precondition(cls, condition: object, message: str) -> bool:
        """Return ``condition`` for ``poll``. If it is false, the button shows ``message``."""
        if not condition:
            cls.poll_message_set(message)
        return bool(condition)
