"""Recording a CUDA program, and checking what it did. None of it is public."""
