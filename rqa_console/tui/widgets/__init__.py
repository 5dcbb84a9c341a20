"""The widgets that screens are made of. None of them touches a file or the database."""
