"""Statistics, tables, exports and figures. Plain data in, plain data out."""
