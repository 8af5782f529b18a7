"""The REST API. One table serves requests and makes the OpenAPI document."""

# Routes are tried in the order of these imports, and calls are by far the most frequent.
from golem.gateway.routes import messaging  # isort: skip
from golem.gateway.routes import agents, deployments, retry_policies, testing

__all__ = ["agents", "deployments", "messaging", "retry_policies", "testing"]
