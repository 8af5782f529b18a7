"""Connections to PostgreSQL and MySQL, made on agents' behalf with the usual drivers."""
