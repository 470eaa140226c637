"""Turn TeX into chains of trees, keeping each reading where the notation is ambiguous."""
