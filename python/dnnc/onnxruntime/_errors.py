"""ONNX Runtime's exceptions. Their messages begin as its own do, and go on with dnnc's cause."""

from dnnc._library import Status
from dnnc.errors import CompileError, Error
from dnnc.errors import InvalidArgument as Refused


class Fail(Exception):
    pass


class InvalidArgument(Exception):
    pass


class NoSuchFile(Exception):
    pass


class NoModel(Exception):
    pass


class EngineError(Exception):
    pass


class RuntimeException(Exception):
    pass


class InvalidProtobuf(Exception):
    pass


class ModelLoaded(Exception):
    pass


class NotImplemented(Exception):
    pass


class InvalidGraph(Exception):
    pass


class EPFail(Exception):
    pass


class NotFound(Exception):
    pass


_CODES: dict[type[Exception], str] = {
    Fail: "1 : FAIL",
    InvalidArgument: "2 : INVALID_ARGUMENT",
    NoSuchFile: "3 : NO_SUCHFILE",
    RuntimeException: "6 : RUNTIME_EXCEPTION",
    InvalidProtobuf: "7 : INVALID_PROTOBUF",
    NotImplemented: "9 : NOT_IMPLEMENTED",
    InvalidGraph: "10 : INVALID_GRAPH",
}


def failure(kind: type[Exception], cause: object) -> Exception:
    return kind(f"[ONNXRuntimeError] : {_CODES[kind]} : {cause}")


def cause_of(error: Exception) -> str:
    """The message without its code."""
    return str(error).split(" : ", 3)[-1] if type(error) in _CODES else str(error)


def refusal(feature: str, reason: str) -> Exception:
    """For what would change the results if it were ignored."""
    return failure(NotImplemented, f"dnnc cannot honour {feature}: {reason}")


def translated(error: Error) -> Exception:
    """For an error from a run whose inputs have the types and shapes that the model declares."""
    if isinstance(error, CompileError) or error._status == Status.SHAPE:
        return failure(Fail, error)
    return failure(InvalidArgument if isinstance(error, Refused) else RuntimeException, error)
