"""What is wrong with a wrong claim."""
