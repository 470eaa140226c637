"""The value of a formula at a random point, given what its symbols are."""
