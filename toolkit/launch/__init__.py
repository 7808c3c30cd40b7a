"""Starting and watching the ranks of a job."""

from .train_script import train_script
