"""How long a user waits, from a command to its result, with this checkout and with an earlier release."""
