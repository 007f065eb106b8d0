"""Postgres as a database. Only `connection` needs psycopg, which is optional."""
