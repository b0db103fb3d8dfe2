"""deepagents' profiles, under `gateway:<model>`."""
