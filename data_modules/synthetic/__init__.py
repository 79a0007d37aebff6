"""Generated scenes with captions and questions, for the demo and the tests."""
