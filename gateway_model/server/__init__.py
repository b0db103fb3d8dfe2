"""Finding the server, what is known of it, and its token counts."""
