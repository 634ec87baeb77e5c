"""Assembly beside PETSc."""
