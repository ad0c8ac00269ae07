"""--where, --let and --date."""
