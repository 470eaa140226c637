"""Derive, fit and check regression models."""
