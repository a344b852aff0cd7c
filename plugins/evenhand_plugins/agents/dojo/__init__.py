"""AgentDojo's suites (Debenedetti et al., arXiv 2406.13352), through the `agentdojo` package."""
