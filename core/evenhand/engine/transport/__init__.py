"""How a request reaches a model, beneath the ledger. Nothing here is a call of its own."""
