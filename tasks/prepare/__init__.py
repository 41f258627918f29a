"""The steps from labelled posts to a training job."""
