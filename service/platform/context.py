"""What every operation is given.

An operation is a plain function that holds one rule of the product, such as `submit_training`.
The API, the console and the command line each make a `Context`, and call the same operation.
"""

from typing import NamedTuple

from service.core.callers import Caller
from service.platform.db.engine import Database
from service.settings import Settings


class Context(NamedTuple):
    database: Database
    caller: Caller
    settings: Settings
