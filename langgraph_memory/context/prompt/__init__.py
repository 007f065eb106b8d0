"""Building the messages that a model is sent, and measuring them."""
