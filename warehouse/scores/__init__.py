"""What is left to score, and what the scores say."""
