"""The places where workers run. The dispatcher sees each through `base.Backend`."""
