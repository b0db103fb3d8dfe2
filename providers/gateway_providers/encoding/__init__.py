"""A request that the server and the model's template accept."""
