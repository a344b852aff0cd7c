"""All that exists only because earlier releases stored runs in other formats."""
