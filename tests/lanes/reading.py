"""Scripts for the fake server, and a reader of lane streams."""

import asyncio
import time
from collections import defaultdict

from gateway_model import (
    astream_lanes,
    stream_lanes,
)
from tests.support.fake_replies import Say

GO = {"messages": "go"}


def task(description, agent="general-purpose"):
    return ("task", {"description": description, "subagent_type": agent})


def script(fake, **replies):
    """Answer by the first user message: with its first reply, then its next, and so on."""
    queues = {prompt: iter(turns) for prompt, turns in replies.items()}
    fake.default = lambda body: next(
        queues[next(m["content"] for m in body["messages"] if m["role"] == "user")]
    )


def two_tasks(fake):
    script(
        fake,
        go=[Say("Asking. ", "Split it.", [task("a"), task("b")]), Say("All done.")],
        a=[Say("Answer A.", "About a.")],
        b=[Say("Answer B.")],
    )


class Run:
    """Reads a stream in one of its two forms, and checks what holds for every run."""

    def __init__(self, is_async):
        self.is_async = is_async
        self.after_leaving = lambda: time.sleep(0.2)

    def __call__(self, agent, input=GO, config=None, until=lambda event: False, **options):
        self.events = []
        start = astream_lanes if self.is_async else stream_lanes
        self.stream = start(agent, input, config, **options)
        left = asyncio.run(self._aread(until)) if self.is_async else self._read(until)
        if not left:
            self.check_order()
        return self

    def _read(self, until):
        for event in self.stream:
            self.events.append(event)
            if until(event):
                break
        else:
            return False
        self.after_leaving()
        return True

    async def _aread(self, until):
        async for event in self.stream:
            self.events.append(event)
            if until(event):
                break
        else:
            return False
        # The loop lives on, so that it is not its end which stops the run.
        await asyncio.to_thread(self.after_leaving)
        return True

    def check_order(self):
        open_lanes, seen = set(), set()
        for event in self.events:
            if event.kind == "lane_start":
                assert event.lane.id not in seen
                assert event.lane.is_main or event.lane.parent in open_lanes
                open_lanes.add(event.lane.id)
                seen.add(event.lane.id)
            assert event.lane.id in open_lanes
            if event.kind == "lane_end":
                open_lanes.remove(event.lane.id)
        assert not open_lanes

    def of(self, kind):
        return [event for event in self.events if event.kind == kind]

    def texts(self, kind="text"):
        """Each lane's text, with what was discarded taken back."""
        texts = defaultdict(str)
        for event in self.events:
            if event.kind == kind:
                texts[event.lane] += event.text
            elif event.kind == "discard":
                taken = event.text if kind == "text" else event.reasoning
                assert texts[event.lane].endswith(taken)
                texts[event.lane] = texts[event.lane].removesuffix(taken)
        return {lane: text for lane, text in texts.items() if text}

    def outcomes(self):
        return sorted((event.lane.agent, event.outcome) for event in self.of("lane_end"))
