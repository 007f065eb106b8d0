"""What each command does and prints. `app` imports a module only when its command runs."""
