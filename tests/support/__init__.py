"""Real servers and stand-ins for the internet, shared by the tests."""
