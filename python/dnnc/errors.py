"""What dnnc raises. Each message names the cause."""


class Error(Exception):
    """The base of the others."""

    _status = 0  # the bundle's, if the error is one that it returned


class CompileError(Error):
    """The model is damaged or unsupported, or the C compiler is missing or failed."""


class InvalidArgument(Error, ValueError):
    """An option is wrong, or an input's name, type, shape or values do not fit the model."""


class RunError(Error, RuntimeError):
    """There is too little memory, no such device, or a processor that cannot run the build."""


class NotFinite(RunError, ArithmeticError):
    """A training step's loss or gradient is not finite, so the step has changed nothing."""
