"""The log of security events. Callers pass names and addresses, never a secret."""

import json
import logging

logger = logging.getLogger("sika.security")


def audit(event: str, **details: object) -> None:
    # As JSON, so that no value can pass for a line of its own. At this level, so that a quiet log has it.
    logger.warning("%s %s", event, json.dumps(details, default=str))
