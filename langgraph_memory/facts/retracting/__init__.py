"""Taking back what a user said: on request, or because they edited the message."""
