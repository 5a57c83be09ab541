"""A classifier that keeps learning from plain sums. It works on tensors, and knows no model or task."""
