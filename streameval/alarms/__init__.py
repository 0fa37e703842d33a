"""What each alarm watches, the test that it runs, and the callback that it makes."""
