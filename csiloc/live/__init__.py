"""A model at work on sources of packets: what `csiloc track`, `csiloc serve` and an export share."""
