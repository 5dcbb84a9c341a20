"""Presentation: tables, figures, the HTML report and the model card. Nothing here reads the database."""
