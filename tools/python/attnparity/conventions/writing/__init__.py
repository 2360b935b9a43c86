"""What a convention needs to state a case of the gate in its library's arguments."""
