"""From a study's units to its gates, estimates and decision. Every effect comes from `estimate.estimate`."""
