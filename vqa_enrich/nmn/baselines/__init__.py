"""Networks that stand in the modules' place, for comparison."""
