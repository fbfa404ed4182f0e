"""The only modules that use Numba's internals."""
