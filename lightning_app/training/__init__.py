"""What a fit needs in any Trainer: the LightningModules' base, the optimiser and callbacks."""
