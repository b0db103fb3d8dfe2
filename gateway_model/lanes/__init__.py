"""Who is speaking in an agent's run, and a stream for each."""
