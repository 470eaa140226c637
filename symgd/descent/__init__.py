"""The loop, its step rules and their stopping tests. Arrays only: nothing here knows SymPy."""
