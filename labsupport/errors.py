"""The error that the lab raises when it can name the cause and the fix."""

import traceback


class LabError(Exception):
    """Something is wrong, and the message says what to do about it."""

    def _render_traceback_(self) -> list[str]:
        """IPython's hook: show the learner's own failure, if any, and none of the lab's frames."""
        cause = traceback.format_exception(self.__cause__) if self.__cause__ else []
        return ["".join([*cause, f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"])]
