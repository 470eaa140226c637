"""Derived expressions as code: lambdified functions, compiled kernels, standalone source."""
