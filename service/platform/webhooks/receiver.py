"""One signed post to the webhook's URL. No message here may quote the URL or the secret."""

import base64
import logging
import re
from contextlib import suppress
from datetime import UTC, datetime

import anyio
import httpx2
from standardwebhooks import Webhook

from cssvm import __version__
from service.core.errors import InvalidInput
from service.platform.webhooks.messages import Message, NotDelivered
from service.settings import Settings

SECRET = re.compile(r"whsec_([A-Za-z0-9+/]{32,})={0,2}")  # 32 characters hold 24 bytes
SECRET_ADVICE = 'Make one with: echo "whsec_$(openssl rand -base64 32)"'
# A body is read only so that the connection can be used again. Past these, that is given up.
BODY_BYTES = 65_536
BODY_SECONDS = 0.5

logging.getLogger("httpx2").setLevel(logging.WARNING)  # it would log each request's URL


class Receiver:
    def __init__(self, settings: Settings) -> None:
        self._url = _checked_url(settings)
        self._signer = Webhook(_signing_key(settings))
        self._seconds = settings.webhook_seconds
        self._client = httpx2.AsyncClient(
            headers={"content-type": "application/json", "user-agent": f"cssvm/{__version__}"},
            follow_redirects=False,
            timeout=None,  # its timeouts are for each read, so a trickle would never end
        )

    async def post(self, message: Message) -> None:
        try:
            status = await self._status_of_post(message)
        except TimeoutError:
            raise NotDelivered(
                f"The receiver gave no answer in {self._seconds:g} seconds."
            ) from None
        except httpx2.HTTPError as error:
            raise NotDelivered(_in_own_words(error)) from None
        if httpx2.codes.is_redirect(status):
            raise NotDelivered(f"The receiver answered {status}, and no redirect is followed.")
        if not httpx2.codes.is_success(status):
            raise NotDelivered(f"The receiver answered {status}.")

    async def close(self) -> None:
        await self._client.aclose()

    async def _status_of_post(self, message: Message) -> int:
        moment = datetime.now(UTC)
        headers = {
            "webhook-id": message.webhook_id,
            "webhook-timestamp": str(int(moment.timestamp())),
            "webhook-signature": self._signer.sign(message.webhook_id, moment, message.body),
        }
        post = self._client.build_request("POST", self._url, headers=headers, content=message.body)
        with anyio.fail_after(self._seconds):
            response = await self._client.send(post, stream=True)
        try:
            await _discard_body(response)
        finally:
            await response.aclose()
        return response.status_code


async def _discard_body(response: httpx2.Response) -> None:
    with anyio.move_on_after(BODY_SECONDS), suppress(httpx2.HTTPError):
        async for _ in response.aiter_raw():
            if response.num_bytes_downloaded > BODY_BYTES:
                break


def _in_own_words(error: httpx2.HTTPError) -> str:
    """The error's own text may quote what the receiver sent, which may echo the URL."""
    if not isinstance(error, httpx2.ConnectError):
        return f"The connection to the receiver failed ({type(error).__name__})."
    if "certificate" in str(error).lower():
        return "The receiver's certificate is not trusted."
    return "The receiver cannot be reached."


def _checked_url(settings: Settings) -> httpx2.URL:
    text = settings.webhook_url.get_secret_value() if settings.webhook_url else ""
    with suppress(httpx2.InvalidURL, ValueError):
        url = httpx2.URL(text.strip())
        has_valid_port = url.port is None or 0 < url.port < 2**16
        if url.scheme in ("http", "https") and url.host and has_valid_port:
            return url
    raise InvalidInput("CSSVM_WEBHOOK_URL must look like https://HOST/PATH or http://HOST/PATH.")


def _signing_key(settings: Settings) -> bytes:
    if not settings.webhook_secret:
        raise InvalidInput(f"CSSVM_WEBHOOK_URL needs CSSVM_WEBHOOK_SECRET. {SECRET_ADVICE}")
    found = SECRET.fullmatch(settings.webhook_secret.get_secret_value().strip())
    if found:
        with suppress(ValueError):
            return base64.b64decode(f"{found[1]}==")
    raise InvalidInput(
        f"CSSVM_WEBHOOK_SECRET must be whsec_ and then at least 24 bytes in base64. {SECRET_ADVICE}"
    )
