"""Tables, passages and text, drawn for the terminal or exported as Markdown, CSV and LaTeX."""
