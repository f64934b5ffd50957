"""The penalties: a file each."""
