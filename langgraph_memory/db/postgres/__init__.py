"""Postgres as a database. Only `pipeline` needs psycopg, which is optional."""
