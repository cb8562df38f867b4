"""A small review that has begun to arrive is answered, though the server stops."""

import asyncio
from unittest.mock import Mock

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from uvicorn.server import ServerState

from crdbridge.webhook.small_reviews import SmallReviewsProtocol


async def echo(scope, receive, send):
    await Response(await Request(scope, receive).body())(scope, receive, send)


def test_shutdown_between_head_and_body_waits_for_the_reply():
    transport = Mock(**{"is_closing.return_value": False, "get_extra_info.return_value": None})

    async def exchange():
        config, state = uvicorn.Config(echo, ws="none", log_config=None), ServerState()
        protocol = SmallReviewsProtocol(lambda body: body, config=config, server_state=state, app_state={})
        protocol.connection_made(transport)
        protocol.data_received(b"POST /convert HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\n")
        protocol.shutdown()
        transport.close.assert_not_called()
        protocol.data_received(b"{}")
        await asyncio.gather(*state.tasks)

    asyncio.run(exchange())
    reply = b"".join(call.args[0] for call in transport.write.call_args_list)
    assert reply.startswith(b"HTTP/1.1 200") and reply.endswith(b"{}")
    transport.close.assert_called()
