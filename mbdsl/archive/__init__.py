"""Results to a folder that another analyst can audit, and back. docs/reports.md gives the format."""
