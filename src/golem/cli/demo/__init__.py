"""`golem demo`: an agent, a stand-in model, and a server that gets killed."""
