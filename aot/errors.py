class CompileError(Exception):
    """A refusal. The message names the file or node, the cause and the way out."""
