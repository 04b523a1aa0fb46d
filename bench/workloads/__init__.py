"""The models that are measured, with their inputs."""
