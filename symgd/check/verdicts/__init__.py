"""What each equation of a note claims, and its verdict."""
