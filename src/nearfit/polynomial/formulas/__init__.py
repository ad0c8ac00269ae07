"""A polynomial as text: for reading, and as code or a spreadsheet formula."""
