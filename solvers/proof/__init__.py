"""Certificates. Everything here is arithmetic on the data, and imports no solver."""
