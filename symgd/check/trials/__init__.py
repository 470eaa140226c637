"""Whether two formulas are equal, and whether a difference can be trusted."""
