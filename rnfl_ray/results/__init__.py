"""The output folder: parts, tables and review decisions."""
