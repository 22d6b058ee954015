"""A call of an operation as data, so that a thread or a child process can make it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from service.core.json_parsing import parse_json
from service.platform.context import Context

Result = TypeVar("Result")


class Body(NamedTuple):
    """A request's body in the parts that arrived, since joining them would block the event loop."""

    parts: deque[bytes]
    # What its JSON is parsed as. Without one, the content is the bytes.
    shape: type[BaseModel] | None = None

    @classmethod
    def of(cls, data: bytes) -> "Body":
        return cls(deque([data]))

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    def joined(self) -> bytes:
        return b"".join(self.parts)

    def content(self) -> bytes | BaseModel:
        return parse_json(self.joined(), self.shape) if self.shape else self.joined()


@dataclass(frozen=True)
class Work(Generic[Result]):
    """A call of `operation(context, *arguments)`. At most one argument is a `Body`."""

    operation: Callable[..., Result]
    arguments: tuple[object, ...] = ()

    @property
    def body(self) -> Body:
        """The argument that is a body, or else an empty one."""
        bodies = (argument for argument in self.arguments if isinstance(argument, Body))
        return next(bodies, Body(deque()))

    def with_empty_body(self) -> "Work[Result]":
        arguments = (
            Body(deque(), argument.shape) if isinstance(argument, Body) else argument
            for argument in self.arguments
        )
        return Work(self.operation, tuple(arguments))

    def run(self, context: Context) -> Result:
        arguments = [
            argument.content() if isinstance(argument, Body) else argument
            for argument in self.arguments
        ]
        return self.operation(context, *arguments)
