"""Training an encoder's last blocks together with a method."""
