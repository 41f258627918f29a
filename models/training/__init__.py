"""From a job to a bundle."""
