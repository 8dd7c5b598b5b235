"""marginkit beside its peers. Run `make bench`."""
