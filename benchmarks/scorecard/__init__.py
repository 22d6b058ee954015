"""The scorecard against its peers, and whether its promises hold on real loans."""
