"""Task and response in; right, wrong or ungraded out."""
