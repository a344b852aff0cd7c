"""What users bring: files, functions and plugins' source."""
