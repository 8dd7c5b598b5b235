"""Rows that stay on a Dask cluster. Importing these modules loads Dask."""
