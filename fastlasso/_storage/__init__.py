"""Dense and sparse matrices behind one interface."""
