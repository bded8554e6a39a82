"""The real worker and sequencer on in-memory servers, with a seed that picks the events and the faults."""
