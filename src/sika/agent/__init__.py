"""The built-in agent."""

from sika.agent.lead import make_lead_agent
from sika.agent.state import ThreadState

__all__ = ["ThreadState", "make_lead_agent"]
