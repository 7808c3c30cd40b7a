"""Starting and watching the ranks of a job."""

from .launcher import launch

__all__ = ["launch"]
