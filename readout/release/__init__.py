"""Handing an audience over, and certifying its model by a second flight."""

from readout.release.audience import Audience, Request, audience_of

__all__ = ["Audience", "Request", "audience_of"]
