"""Small tools for text: formats of answers, templates, redaction, terminals and likeness."""
