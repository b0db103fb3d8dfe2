"""HTTP: httpx clients, stream readers and framing. Nothing here knows what a chat is."""
