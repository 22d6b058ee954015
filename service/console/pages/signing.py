"""Signing in and out."""

import re
from typing import Annotated

from fastapi import Response

from service.access import sessions
from service.console.visits import Visit, go_to, page_router, visitor
from service.errors import Unauthenticated

router = page_router()
Anybody = Annotated[Visit, visitor(signed_in=False)]
OWN_PAGE = re.compile(r"/console/[^\x00-\x20\\]*")


@router.get("/console/sign-in")
def sign_in_form(visit: Anybody) -> Response:
    return go_to("/") if visit.caller else visit.page("sign_in")


@router.post("/console/sign-in")
def sign_in(visit: Anybody, then: str = "/") -> Response:
    try:
        with visit.database.write() as connection:
            sessions.sign_out(connection, visit.token)
            visit.token = sessions.sign_in(connection, visit.form.text("key"))
    except Unauthenticated as error:
        return visit.page("sign_in", error)
    return go_to(then if OWN_PAGE.fullmatch(then) else "/")


@router.post("/console/sign-out")
def sign_out(visit: Anybody) -> Response:
    with visit.database.write() as connection:
        sessions.sign_out(connection, visit.token)
    visit.token = sessions.new_token()
    return go_to("/console/sign-in")
