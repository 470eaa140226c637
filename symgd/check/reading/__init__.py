"""From a file to the trees of its equations: first how they look, then what they mean."""
