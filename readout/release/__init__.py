"""Handing an audience over, and certifying its model by a second flight."""

from readout.release.audience import Audience, audience_of
from readout.release.request import Request

__all__ = ["Audience", "Request", "audience_of"]
