"""A workspace's files, such as `rqa.toml` and the run folders, and the plain types that describe runs."""
