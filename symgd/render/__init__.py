"""Derivations and fits for people to read: LaTeX, text, HTML and plots."""
