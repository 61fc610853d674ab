class CompileError(Exception):
    """A refusal. The message names the file or node, the cause and the way out."""


class UsageError(CompileError):
    """An option that is wrong whatever the model."""
