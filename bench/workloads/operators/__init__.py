"""The cases of the operator race: small graphs, at sizes that real networks have."""
