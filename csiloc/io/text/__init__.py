"""Text as people and spreadsheets save it."""
