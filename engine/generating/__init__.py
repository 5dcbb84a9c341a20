"""Writing questions for unlabelled passages (Alberti et al., 2019)."""
