"""The native part of Ferry's loader, and the libraries that it needs."""
