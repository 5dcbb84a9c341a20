"""The files of a workspace: its paths, `rqa.toml`, and each run's folder, record, journal and claim."""
