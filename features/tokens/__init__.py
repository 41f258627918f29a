"""From text to a backbone's tokens, with offsets."""
