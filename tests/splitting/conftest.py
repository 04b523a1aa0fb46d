from quick_builds import environment

__all__ = ["environment"]
