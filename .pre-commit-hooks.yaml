- id: symgd-check
  name: symgd check
  description: Verify the hand derivations in Markdown, LaTeX and notebook files.
  entry: symgd check --skip-empty
  language: python
  files: ^derivations/.*\.(md|tex|ipynb)$
