"""Small tools for text: answers' formats, templates, terminals and likeness."""
