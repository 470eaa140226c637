"""Resolve names by place, and gather what a page states about them."""
