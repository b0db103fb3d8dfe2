"""Serve an agent's lanes as server-sent events, on this machine only.

python examples/serve_lanes.py [MODEL]
curl -N localhost:8765/runs --json '{"message": "Have two subagents argue for tabs and spaces."}'
"""

import json
import logging
import sys
from contextlib import aclosing, suppress

from aiohttp import web
from deepagents import create_deep_agent

from gateway_model import LocalGatewayChatModel, astream_lanes


def application(agent) -> web.Application:
    """`agent` may also be a `RemoteGraph`."""

    async def run(request: web.Request) -> web.StreamResponse:
        message = await message_in(request)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        try:
            async with aclosing(aiter(astream_lanes(agent, {"messages": message}))) as events:
                async for event in events:
                    # JSON holds no line break, so a model's text can't begin an event of its own.
                    await response.write(f"data: {json.dumps(event.as_json())}\n\n".encode())
        except Exception:
            # The client has had a `lane_end` that says so. The details are for us alone.
            logging.getLogger(__name__).exception("The run failed.")
        return response

    app = web.Application()
    app.router.add_post("/runs", run)
    return app


async def message_in(request: web.Request) -> str:
    # Another site's page can post a form here, but not JSON.
    if request.content_type == "application/json":
        with suppress(ValueError, LookupError, TypeError):
            if isinstance(message := (await request.json())["message"], str):
                return message
    raise web.HTTPBadRequest(text='Send JSON: {"message": "..."}')


def main(name: str = "qwen3:8b") -> None:
    app = application(create_deep_agent(model=LocalGatewayChatModel(model=name)))
    # A client that leaves cancels its handler, and with it the run.
    web.run_app(app, host="127.0.0.1", port=8765, handler_cancellation=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
