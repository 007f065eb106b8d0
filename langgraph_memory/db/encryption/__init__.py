"""Keeping all stored text under the cipher of an encrypting serde. The types in db/sql.py say which columns."""
