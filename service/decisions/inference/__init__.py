"""The Open Inference Protocol, as an adapter in front of /predict."""
