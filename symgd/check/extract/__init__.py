"""Find the mathematics in a page, with the prose around it."""
