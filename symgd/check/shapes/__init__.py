"""Infer shapes by unification, and turn trees into terms whose every axis is known."""
