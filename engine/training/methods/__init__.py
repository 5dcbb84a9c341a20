"""A file for each training method, beside the sampling that only it needs."""
