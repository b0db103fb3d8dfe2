"""A real folder for an agent to work in, where no change is half made or beyond undoing."""
