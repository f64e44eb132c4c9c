"""Mail and documents to text, and text to mail."""
