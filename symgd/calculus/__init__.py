"""The objective, the rules of differentiation, the steps, and stable forms."""
