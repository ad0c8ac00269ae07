"""The input of `nearfit nearest`: its columns, points and metric."""
