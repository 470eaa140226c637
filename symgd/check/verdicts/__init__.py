"""Decide what each statement claims, and whether the claim holds."""
