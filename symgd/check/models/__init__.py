"""Claims about a `Model`, which supplies the definitions in place of a note."""
