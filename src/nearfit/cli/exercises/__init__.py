"""The two exercises of `nearfit demo`. Each is a script that stands alone."""
