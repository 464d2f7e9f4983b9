"""Values, and their one spelling."""
