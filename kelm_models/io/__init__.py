"""From files and DataFrames to typed columns, and back to files."""
