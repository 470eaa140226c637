"""Evaluate terms at random points. A derivative is a finite difference."""
