"""Explain a wrong claim by the smallest repair that mends it."""
