"""Receives a request's body whole before anything else waits on it, and gives up on one that stalls."""

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.types import Message, Receive

SILENCE_SECONDS = 10.0
_SLOWEST = 50_000  # bytes a second


async def received(request: Request, length: int) -> Receive | None:
    """Return what hands the body on, or None if it did not come in time."""
    parts, stream = [], request.stream()
    try:
        with anyio.fail_after(SILENCE_SECONDS + length / _SLOWEST):
            while True:
                with anyio.fail_after(SILENCE_SECONDS):
                    if (part := await anext(stream, None)) is None:
                        break
                parts.append(part)
    except TimeoutError, ClientDisconnect:
        return None
    messages: list[Message] = [{"type": "http.request", "body": b"".join(parts)}]

    async def receive() -> Message:
        return messages.pop() if messages else await request.receive()

    return receive
