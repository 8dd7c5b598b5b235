"""Rows that stay on a Dask cluster. Dask is loaded only once a user hands us its arrays."""
