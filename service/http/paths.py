"""A request's path, when a proxy serves us under a prefix such as /credit."""

from starlette.types import Scope


def root_path(scope: Scope) -> str:
    return scope.get("root_path", "")


def own_path(scope: Scope) -> str:
    return scope["path"].removeprefix(root_path(scope))
