"""A workspace's layout, and the two files in it that people read: `run.json` and `rqa.toml`."""
