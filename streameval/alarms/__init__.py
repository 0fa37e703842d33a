"""What each alarm watches, the test that it runs, and what it can say of a fall."""
