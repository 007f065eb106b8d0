"""Reading and writing the journal's rows. Everything here runs inside a caller's transaction."""
