"""The greedy one-to-one matching: take the least allowed pair, retire both, and repeat."""
