"""Every use of an interface that Numba does not document, and so may change in any release.

pyproject.toml caps Numba at the newest release tested. With one that lacks the interfaces of the
cache or of the compiler's options, nearfit compiles in every process, or makes slower code.
"""
