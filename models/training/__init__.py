"""Networks and checks for training."""
