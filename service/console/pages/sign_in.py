"""Signing in and out."""

import re
from typing import Annotated

from fastapi import Response

from service.console.page_context import PageContext, go_to
from service.console.page_route import page_context, page_router
from service.identity import sessions

router = page_router()
Anybody = Annotated[PageContext, page_context(signed_in=False)]
OWN_PAGE = re.compile(r"/console/[^\x00-\x20\\]*")


@router.get("/console/sign-in")
def sign_in_form(page: Anybody) -> Response:
    return go_to("/") if page.caller else page.render("sign_in")


@router.post("/console/sign-in")
def sign_in(page: Anybody, then: str = "/") -> Response:
    """`page_context` has signed in, as it does for any form that brings a key."""
    return go_to(then if OWN_PAGE.fullmatch(then) else "/")


@router.post("/console/sign-out")
def sign_out(page: Anybody) -> Response:
    with page.database.write() as connection:
        sessions.sign_out(connection, page.token)
    page.token = sessions.new_token()
    return go_to("/console/sign-in")
