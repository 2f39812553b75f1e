"""The records' tables as text, JSON, CSV and HTML. No estimate is computed here."""
