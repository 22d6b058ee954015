"""The credit-decision service around the cssvm library."""
