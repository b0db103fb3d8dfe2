"""One call: failover, attempts, holding back a stream, and one HTTP reply."""
