"""A fake server's replies that hold it to its window, and long results to fill that."""

import json

from langchain_core.tools import tool

from tests.support.fake_replies import Say, error

WINDOW = 8_192
SENTENCES = {
    "english": "Item {} of report {} says that the pump ran well, and that nothing needs repair.",
    "chinese": "第{}条，报告{}：水泵运行正常，压力稳定，没有发现需要维修的部件，下周继续检查。",
}


def report(language, number, size=12_000):
    lines = (SENTENCES[language].format(item, number) * 4 for item in range(size // 100))
    return "\n".join(lines)[:size]


class Strict:
    """Plays `turns`, writes summaries, and counts 3.6 ASCII characters a token."""

    def __init__(self, fake, turns, tokens_a_character=1.35, window=WINDOW):
        fake.window, fake.default, self.window = window, self, window
        self.turns, self.rate = turns, tokens_a_character
        self.summaries, self.refused, self.ascii_a_token = [], 0, 3.6
        self.summary = "The reports so far say that the pump ran well. " * 20

    def __call__(self, chat):
        prompt = json.dumps([chat["messages"], chat.get("tools")], ensure_ascii=False)
        plain = len(prompt.encode("ascii", "ignore"))
        tokens = int(plain / self.ascii_a_token + (len(prompt) - plain) * self.rate)
        if tokens + chat.get("max_tokens", 0) > self.window:
            self.refused += 1
            return error(400, f"This model's maximum context length is {self.window} tokens.")
        if "tools" in chat:
            reply = self.turns(chat) if callable(self.turns) else next(self.turns, Say("Done."))
        else:
            self.summaries.append(chat)
            reply = Say(self.summary)
        reply.input_tokens = tokens
        return reply


def fetcher(language):
    @tool
    def fetch(number: int):
        """Fetch a report."""
        return report(language, number)

    return fetch
