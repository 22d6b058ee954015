"""A scorecard as PMML 4.4. `document.py` puts the parts together."""
