"""The report: figures, tables, exports and videos, all from the result files."""
