"""Where a model meets its data: binding, running the descent, and the result."""
