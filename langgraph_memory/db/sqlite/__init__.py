"""SQLite as a database."""
