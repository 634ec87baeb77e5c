"""A solve across network namespaces and on many ranks, and what its counts mean for a large job."""
